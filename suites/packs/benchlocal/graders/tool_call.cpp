#include <algorithm>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "suites/packs/benchlocal/asserts.hpp"

namespace quantgate::benchlocal {
namespace {

using Names = std::vector<std::string>;

PythonValue arguments_of(const ToolCall& call) {
  try {
    return PythonValue::parse(call.arguments.empty() ? "{}" : call.arguments);
  } catch (const DataError& error) {
    throw Rejection("invalid_json", "the arguments of " + call.name + " are " + error.what());
  }
}

// Argument checks see only the first call. Arguments that are no object crash benchlocal.
PythonValue first_arguments(const Response& response) {
  PythonValue arguments = arguments_of(response.calls.empty() ? ToolCall() : response.calls[0]);
  require(arguments.is_dict(), "the arguments are not an object");
  return arguments;
}

// Python's `in`, which also looks into a list and a string.
bool has_argument(const Response& response, const std::string& name) {
  const PythonValue arguments =
      arguments_of(response.calls.empty() ? ToolCall() : response.calls[0]);
  if (arguments.is_text()) {
    return arguments.text.find(name) != std::string::npos;
  }
  require(arguments.is_dict() || arguments.is_list(), "the arguments are not an object");
  return arguments.is_dict() ? arguments.find(name) != nullptr
                             : std::ranges::any_of(arguments.items, [&](const PythonValue& item) {
                                 return item.is_text() && item.text == name;
                               });
}

Names names_of(const Response& response) {
  Names names;
  std::ranges::transform(response.calls, std::back_inserter(names), &ToolCall::name);
  return names;
}

void require_of_calls(bool holds, const Response& response) {
  require(holds,
          "it called " + (response.calls.empty() ? "nothing" : join(names_of(response), ", ")));
}

void first_name_in(const Names& names, const Response& response) {
  require_of_calls(!response.calls.empty() && std::ranges::count(names, response.calls[0].name) > 0,
                   response);
}

void require_of_argument(const Json& rule, const Response& response,
                         const std::function<bool(const PythonValue*)>& holds) {
  const std::string name = rule["arg"].text();
  const PythonValue arguments = first_arguments(response);
  require(holds(arguments.find(name)), name + " is " + excerpt(arguments.get(name).str(), 80));
}

void argument_in(const Json& rule, const Json& choices, const Response& response) {
  require_of_argument(rule, response, [&](const PythonValue* value) {
    return is_among(value == nullptr ? PythonValue() : *value, choices);
  });
}

void numeric_range(const Json& rule, const Response& response) {
  require_of_argument(rule, response, [&](const PythonValue* value) {
    // An absent bound reads as NaN. NaN is neither below nor above anything, and so it passes.
    return value != nullptr && (value->is_number() || value->type == PythonValue::Type::boolean) &&
           !(value->number < rule["min"].number()) && !(value->number > rule["max"].number());
  });
}

void call_order(const Json& rule, const Response& response) {
  Names wanted = rule["expected_names"].texts();
  Names made = names_of(response);
  made.resize(std::min(made.size(), wanted.size()));
  if (rule["dependent"] == Json(true) && !made.empty()) {
    wanted.resize(made.size());
  }
  require_of_calls(made == wanted, response);
}

bool begin(const Json& scenario, const Response& response) {
  const Json::Array rules = scenario["verifier"]["asserts"].items_or_none();
  const auto wants_none = [](const Json& rule) {
    return rule["kind"] == Json("tool_call_count") && rule["value"] == Json(0);
  };
  const auto reads_text = [](const Json& rule) { return rule["kind"] == Json("content_regex"); };
  require(!response.calls.empty() || std::ranges::any_of(rules, wants_none) ||
              std::ranges::all_of(rules, reads_text),
          "it called no tool", "wrong_answer");
  std::ranges::for_each(response.calls, arguments_of);
  return true;
}

}  // namespace

GraderModule tool_call_module() {
  using Rule = const Json&;
  using Given = const Response&;
  return {"tool_call",
          {{"exact_function_name", "value:text",
            [](Rule rule, Given given) { first_name_in({rule["value"].text()}, given); }},
           {"function_name_in", "values:texts",
            [](Rule rule, Given given) { first_name_in(rule["values"].texts(), given); }},
           {"tool_call_count", "value:number",
            [](Rule rule, Given given) {
              require_of_calls(rule["value"] == Json(given.calls.size()), given);
            }},
           {"required_function_names", "values:texts",
            [](Rule rule, Given given) {
              for (const std::string& name : rule["values"].texts()) {
                require_of_calls(std::ranges::count(names_of(given), name) > 0, given);
              }
            }},
           {"required_args_present", "args:texts",
            [](Rule rule, Given given) {
              for (const std::string& name : rule["args"].texts()) {
                require(has_argument(given, name), "the argument " + name + " is missing");
              }
            }},
           {"forbidden_args_absent", "args:texts",
            [](Rule rule, Given given) {
              for (const std::string& name : rule["args"].texts()) {
                require(!has_argument(given, name), "the argument " + name + " is forbidden");
              }
            }},
           {"exact_arg_value", "arg:text value:any",
            [](Rule rule, Given given) { argument_in(rule, Json::Array{rule["value"]}, given); }},
           {"arg_in_enum", "arg:text values:list",
            [](Rule rule, Given given) { argument_in(rule, rule["values"], given); }},
           {"arg_regex", "arg:text pattern:pattern",
            [](Rule rule, Given given) {
              require_of_argument(rule, given, [&](const PythonValue* value) {
                return Pattern(rule["pattern"].text()).is_in(value == nullptr ? "" : value->str());
              });
            }},
           {"arg_numeric_range", "arg:text min?:number max?:number", numeric_range},
           {"multi_call_order", "expected_names:texts", call_order},
           {"content_regex", "pattern:pattern",
            [](Rule rule, Given given) {
              require(Pattern(rule["pattern"].text(), "ms").is_in(given.text),
                      "the text does not match " + rule["pattern"].text());
            }}},
          begin};
}

}  // namespace quantgate::benchlocal
