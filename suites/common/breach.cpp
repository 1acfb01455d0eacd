#include "suites/common/breach.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "runners/endpoint/ollama_api.hpp"
#include "suites/detector/detector.hpp"
#include "suites/packs/benchlocal/json_schema.hpp"

namespace quantgate {
namespace {

using benchlocal::PythonValue;
using Found = std::optional<Symptom>;

// Under a schema that the validator cannot enforce, the text need only be JSON.
std::optional<std::string> misfit_of(const std::string& text, const Json& schema) {
  PythonValue value;
  try {
    value = PythonValue::parse(text);
  } catch (const DataError&) {
    return "no JSON";
  }
  try {
    const PythonValue rules = PythonValue::of(schema.is_object() ? schema : Json(Json::Object()));
    benchlocal::check_schema(rules);
    return benchlocal::find_violation(rules, value);
  } catch (const DataError&) {
    return std::nullopt;
  }
}

Found find_broken_schema(const Reply& choice, const Json& request) {
  const Json format = request["response_format"];
  const std::string answer = choice.answer();
  if (!format["type"].text_or("").starts_with("json_") || answer.empty() ||
      !choice.tool_calls.empty()) {
    return std::nullopt;
  }
  const auto misfit = misfit_of(answer, format["json_schema"]["schema"]);
  return misfit ? Found({Ending::broken_schema, 0, *misfit + ": " + answer}) : std::nullopt;
}

Found find_invalid_call(const Reply& choice, const Json& request) {
  const Json::Array tools = request["tools"].items_or_none();
  for (const ToolCall& call : choice.tool_calls) {
    const auto tool = std::ranges::find_if(
        tools, [&](const Json& one) { return one["function"]["name"] == Json(call.name); });
    const std::optional<std::string> misfit =
        tool == tools.end() ? "no such tool"
                            : misfit_of(trim(call.arguments).empty() ? "{}" : call.arguments,
                                        (*tool)["function"]["parameters"]);
    if (misfit) {
      return Symptom{Ending::invalid_tool_arguments, 0,
                     *misfit + ": " + call.name + " " + call.arguments};
    }
  }
  return std::nullopt;
}

Found find_stop_string(const Reply& choice, const Json& request) {
  const Json given = sampling_field(request, "stop");
  if (request["include_stop_str_in_output"] == Json(true) ||
      request["no_stop_trim"] == Json(true)) {
    return std::nullopt;
  }
  const std::string answer = choice.answer();
  for (const Json& stop : given.is_text() ? Json::Array(1, given) : given.items_or_none()) {
    const std::string text = stop.text_or("");
    if (const size_t at = answer.find(text); !text.empty() && at != std::string::npos) {
      return Symptom{Ending::ignored_stop, at, text, 0, "answer"};
    }
  }
  return std::nullopt;
}

}  // namespace

Symptom classify_strictly(const Reply& choice, const Json& request) {
  Symptom worst = classify(choice, request);
  const auto keep = [&](const Found& found) {
    worst = found && found->kind > worst.kind ? *found : worst;
  };
  keep(find_stop_string(choice, request));
  if (choice.stopped_by_itself()) {
    keep(find_broken_schema(choice, request));
    keep(find_invalid_call(choice, request));
  }
  return worst;
}

}  // namespace quantgate
