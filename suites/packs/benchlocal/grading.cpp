#include "suites/packs/benchlocal/grading.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "suites/packs/benchlocal/asserts.hpp"
#include "suites/packs/benchlocal/json_schema.hpp"

namespace quantgate::benchlocal {
namespace {

template <class Named>
const Named& find_named(const std::vector<Named>& all, const Json& name, const char* what) {
  std::vector<std::string> names;
  for (const Named& one : all) {
    if (Json(one.name) == name) {
      return one;
    }
    names.push_back(one.name);
  }
  throw DataError(fmt::format("{} is {}, and not one of {}", what, excerpt(name.dump(), 40),
                              join(names, ", ")));
}

const GraderModule& module_of(const Json& scenario) {
  static const std::vector<GraderModule> modules = {
      tool_call_module(),    instruct_follow_module(), struct_output_module(),
      data_extract_module(), reason_math_module(),     answer_match_module()};
  return find_named(modules, scenario["verifier"]["type"], "the verifier's \"type\"");
}

const AssertKind& kind_of(const Json& rule, const GraderModule& module) {
  return find_named(module.kinds, rule["kind"], "an assert's \"kind\"");
}

bool has_type(const Json& value, const std::string& type) {
  if (type == "schema") {
    check_schema(PythonValue::of(value));
  } else if (type == "pattern" && value.is_text()) {
    const Pattern compiles(value.text());
  }
  const std::map<std::string, bool> fits = {
      {"text", value.is_text()},
      {"pattern", value.is_text()},
      {"texts", value.is_array() && std::ranges::all_of(value.items(), &Json::is_text)},
      {"list", value.is_array()},
      {"number", value.if_number().has_value()}};
  return !fits.contains(type) || fits.at(type);
}

void check_fields(const Json& rule, const AssertKind& kind) {
  const Json::Object given = rule.members();
  for (const std::string& field :
       kind.fields.empty() ? std::vector<std::string>() : split(kind.fields, ' ')) {
    const std::string name = field.substr(0, field.find_first_of("?:"));
    const std::string type = field.substr(field.find(':') + 1);
    if (!given.contains(name) && field.find('?') == std::string::npos) {
      throw DataError(fmt::format("the assert {} has no \"{}\"", kind.name, name));
    }
    if (given.contains(name) && !has_type(rule[name], type)) {
      throw DataError(fmt::format("\"{}\" of the assert {} is {}, and should be of type {}", name,
                                  kind.name, excerpt(rule[name].dump(), 40),
                                  type == "texts" ? "list of text" : type));
    }
  }
}

std::string without_thinking(const std::string& text) {
  static const Pattern block(R"(<think\b[^>]*>.*?</think\s*>)", "is");
  static const Pattern tag(R"(</?think\b[^>]*>)", "i");
  const std::string rest = tag.replace(block.replace(text, ""), "");
  return rest == text ? text : strip(rest);
}

Response as_read(const Reply& reply) {
  const auto stray_or = [&](const std::string& name, const std::string& usual) {
    return reply.strays.contains(name) ? reply.strays.at(name) : usual;
  };
  Response response;
  for (const std::string& field : {reply.strays.contains("content") ? "" : reply.content,
                                   reply.reasoning, stray_or("reasoning", "")}) {
    response.text = response.text.empty() ? without_thinking(field) : response.text;
  }
  response.text = without_thinking(response.text);
  for (const ToolCall& call : reply.tool_calls) {
    const std::string place = std::to_string(response.calls.size());
    response.calls.push_back({call.id, stray_or("name/" + place, call.name),
                              stray_or("arguments/" + place, call.arguments)});
  }
  return response;
}

void apply_asserts(const Json& scenario, const GraderModule& module, const Response& response) {
  if (module.begin != nullptr && !module.begin(scenario, response)) {
    return;
  }
  for (const Json& rule : scenario["verifier"]["asserts"].items_or_none()) {
    const AssertKind& kind = kind_of(rule, module);
    kind.check(rule, response);
    if (kind.ends_grading != nullptr && kind.ends_grading(rule)) {
      return;
    }
  }
}

Grade failing_as(std::string mode, std::string detail, const Reply& reply) {
  static const std::map<std::string, Miss> misses = {
      {"invalid_json", Miss::malformed},
      {"wrong_structure", Miss::malformed},
      {"no_answer_found", Miss::malformed},
      {"token_limit", Miss::out_of_budget},
      {"timeout", Miss::out_of_budget},
      {"agent_runner_timeout", Miss::out_of_budget},
      {"agent_loop_exhausted", Miss::out_of_budget},
      {"http_error", Miss::infrastructure},
      {"server_error", Miss::infrastructure},
      {"agent_runner_crashed", Miss::infrastructure},
      {"model_endpoint_unreachable", Miss::infrastructure},
      {"result_json_malformed", Miss::infrastructure},
      {"verifier_not_implemented", Miss::infrastructure}};
  const Miss miss = misses.contains(mode) ? misses.at(mode) : Miss::wrong_answer;
  if (reply.finish_reason == "length" && miss <= Miss::malformed) {
    return {Miss::out_of_budget, std::move(detail), "token_limit"};
  }
  return {miss, std::move(detail), std::move(mode)};
}

}  // namespace

PythonValue Response::json() const {
  try {
    return PythonValue::parse(unfence(text));
  } catch (const DataError& error) {
    throw Rejection("invalid_json", error.what());
  }
}

bool is_among(const PythonValue& value, const Json& choices) {
  return std::ranges::any_of(PythonValue::of(choices).items,
                             [&](const PythonValue& choice) { return choice.equals(value); });
}

void check_verifier(const Json& scenario) {
  const GraderModule& module = module_of(scenario);
  const Json rules = scenario["verifier"]["asserts"];
  if (!rules.is_null() && !rules.is_array()) {
    throw DataError("its \"asserts\" is not a list");
  }
  for (const Json& rule : rules.items_or_none()) {
    check_fields(rule, kind_of(rule, module));
  }
}

Json expected_of(const Json& scenario) {
  Json::Object parts = scenario.members();
  std::erase_if(parts, [](const auto& part) {
    return part.first != "id" && part.first != "verifier" && part.first != "expected" &&
           part.first != "declares_top_level_shape";
  });
  return Json::Object{{"grader", "benchlocal"}, {"scenario", parts}};
}

Grade grade_reply(const Exchange& exchange) {
  const Json scenario = exchange.expected.at("scenario");
  const GraderModule& module = module_of(scenario);
  try {
    apply_asserts(scenario, module, as_read(exchange.reply));
    return {.benchlocal_mode = "passed"};
  } catch (const Rejection& rejection) {
    return failing_as(rejection.mode, rejection.detail, exchange.reply);
  } catch (const DataError& endless) {
    return failing_as("verifier_fail", endless.what(), exchange.reply);
  }
}

Json expected_verdict() {
  return Json::Object{{"grader", "benchlocal-verdict"}};
}

Grade grade_verdict(const Exchange& exchange) {
  const Json& verdict = exchange.outcome;
  if (verdict.at("passed").boolean()) {
    return {.benchlocal_mode = "passed"};
  }
  return failing_as(verdict["failure_mode"].text_or("verifier_fail"), verdict["detail"].text_or(""),
                    exchange.reply);
}

bool accepts_junk(const Json& scenario) {
  std::string loop;
  for (int i = 0; i < 40; ++i) {
    loop += "Hmm, let me Think about that Once More. ";
  }
  return std::ranges::any_of(
      std::array<std::string, 2>{"Qzx vbnk Wjp", loop}, [&](const std::string& junk) {
        return grade_reply({.expected = expected_of(scenario), .reply = {.content = junk}})
            .passed();
      });
}

}  // namespace quantgate::benchlocal
