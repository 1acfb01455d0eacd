#include "suites/packs/benchlocal/requests.hpp"

#include <fmt/core.h>

#include "suites/packs/material.hpp"

namespace quantgate::benchlocal {
namespace {

constexpr int64_t usual_budget = 1024;
constexpr int64_t thinking_budget = 16384;

Json messages_of(const Json& scenario) {
  Json::Array messages = scenario["messages"].items_or_none();
  const Json date = scenario["benchmark_reference_date"];
  const Json day = scenario["benchmark_reference_day"];
  for (Json& message : messages) {
    if (date.is_text() && message["role"] == Json("system") && message["content"].is_text()) {
      const std::string text = message["content"].text();
      Json::Object dated = message.members();
      dated["content"] = fmt::format("{}\n\nBenchmark reference date: {}{}.",
                                     text.substr(0, text.find_last_not_of(" \t\r\n") + 1),
                                     date.text(), day.is_text() ? " (" + day.text() + ")" : "");
      message = dated;
      break;
    }
  }
  return messages;
}

Json::Object members_or(const Json& given, const Json::Object& fallback) {
  return given.is_object() ? given.members() : fallback;
}

}  // namespace

bool thinks(const Audit& audit, const PackFile& pack) {
  const std::optional<Thinking>& asked = audit.endpoint.options().thinking;
  return asked ? asked->on : pack.header["default_thinking"] == Json("on");
}

ChatRequest request_for(const Audit& audit, const PackFile& pack, const FileScenario& scenario) {
  const bool thinking = thinks(audit, pack);
  Json::Object body{{"temperature", 0}, {"max_tokens", usual_budget}};
  overlay(body, members_or(pack.header["sampling_defaults"], {}));
  // Plain OpenAI refuses the field, so a pack that never names it does not get it.
  if (thinking || body.contains("chat_template_kwargs")) {
    overlay(body, {{"chat_template_kwargs", Json::Object{{"enable_thinking", thinking}}}});
  }
  overlay(body, members_or(scenario.fields["sampling_overrides"], {}));
  body["messages"] = messages_of(scenario.fields);
  if (!scenario.fields["tools"].items_or_none().empty()) {
    body["tools"] = scenario.fields["tools"];
  }
  int64_t budget = body["max_tokens"].if_integer().value_or(usual_budget);
  if (thinking) {
    overlay(body,
            members_or(pack.header["thinking_sampler"],
                       {{"temperature", 1.0}, {"top_p", 0.95}, {"top_k", 20}, {"min_p", 0.0}}));
    budget = audit.budget_after(rough_tokens(Json(body).dump()), thinking_budget);
  }
  budget = audit.options.max_tokens.value_or(budget);
  body["max_tokens"] = budget;
  if (thinking && pack.name == "cli-40") {
    overlay(body, {{"enable_thinking", true}, {"thinking_budget", budget}});
  }
  return {
      .max_tokens = budget, .captured = body, .as_written = {{"tools", scenario.tools_as_written}}};
}

}  // namespace quantgate::benchlocal
