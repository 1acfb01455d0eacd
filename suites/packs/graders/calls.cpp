#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>

#include "core/text.hpp"
#include "suites/packs/graders/answer.hpp"
#include "suites/packs/graders/graders.hpp"
#include "suites/packs/tools.hpp"

namespace quantgate {
namespace {

Json schema_of(const std::string& tool, const Json& request) {
  for (const Json& offered : request["tools"].items_or_none()) {
    if (offered["function"]["name"] == Json(tool)) {
      return offered["function"]["parameters"];
    }
  }
  return {};
}

// To spell out an optional argument's default, or null, is to leave it out.
Json normal_call(const ToolCall& call, const Json& request) {
  const Json properties = schema_of(call.name, request)["properties"];
  Json::Object arguments = arguments_of(call).members();
  std::erase_if(arguments, [&](const auto& argument) {
    const Json property = properties[argument.first];
    return property.is_object() &&
           (argument.second.is_null() || argument.second == property["default"]);
  });
  return Json::Object{{"name", call.name}, {"arguments", arguments}};
}

std::optional<Grade> find_malformed_call(const Reply& reply) {
  for (const ToolCall& call : reply.tool_calls) {
    if (arguments_of(call).is_null()) {
      return Grade{Miss::malformed, fmt::format("the arguments of {} are not one JSON object: {}",
                                                call.name, excerpt(call.arguments, 120))};
    }
  }
  return std::nullopt;
}

// In any model's syntax for a call. Prose that only names the tool is not one.
bool holds_call_of(const std::string& tool, const std::string& text) {
  const std::string name = RE2::QuoteMeta(tool);
  const RE2 call(fmt::format(R"({0}(\(|\s*[{{<]|\[ARGS)|(name["']?\s*[:=]|function=|functions\.|>))"
                             R"(\s*["']?{0}\b)",
                             name));
  return RE2::PartialMatch(text, call);
}

}  // namespace

Grade grade_calls(const Exchange& exchange) {
  const Reply& reply = exchange.reply;
  if (const std::optional<Grade> malformed = find_malformed_call(reply)) {
    return *malformed;
  }
  Json::Array wanted = exchange.expected.at("calls").items();
  if (reply.tool_calls.empty()) {
    const std::string text = answer_of(reply);
    if (text.empty()) {
      return {Miss::malformed, "the reply is empty; the server's parser may have dropped a call"};
    }
    if (holds_call_of(wanted.at(0).at("name").text(), text)) {
      return {Miss::malformed, "it wrote a call as text, which the server did not parse"};
    }
    return {Miss::wrong_answer, "it called no tool"};
  }
  for (const ToolCall& call : reply.tool_calls) {
    if (schema_of(call.name, exchange.request).is_null()) {
      return {Miss::malformed,
              fmt::format("no tool is called \"{}\": the model or the server's parser made it up",
                          excerpt(call.name, 60))};
    }
  }
  if (reply.tool_calls.size() != wanted.size()) {
    return {Miss::wrong_answer,
            fmt::format("it made {}, not {}", count_of(reply.tool_calls.size(), "call", "calls"),
                        wanted.size())};
  }
  Json::Array unmatched;
  for (const ToolCall& call : reply.tool_calls) {
    const Json made = normal_call(call, exchange.request);
    if (const auto match = std::ranges::find(wanted, made); match != wanted.end()) {
      wanted.erase(match);
    } else {
      unmatched.push_back(made);
    }
  }
  if (unmatched.empty()) {
    return {};
  }
  const Grade of_name = compare_values(wanted[0]["name"], unmatched[0]["name"], "name");
  return of_name.passed() ? compare_values(wanted[0], unmatched[0]) : of_name;
}

Grade grade_state(const Exchange& exchange) {
  if (const std::optional<Grade> malformed = find_malformed_call(exchange.reply)) {
    return *malformed;
  }
  if (!exchange.reply.tool_calls.empty()) {
    return {Miss::out_of_budget, "it was still calling tools when its turns ran out"};
  }
  return compare_values(exchange.expected.at("value"), exchange.outcome.at("state"), "state");
}

}  // namespace quantgate
