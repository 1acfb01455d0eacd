#include "suites/packs/fitness.hpp"

#include <algorithm>

#include "suites/packs/tools.hpp"

namespace quantgate {
namespace {

constexpr const char* control_prompt = "What is the weather in Oslo?";

Json control_tool() {
  return tool_schema("get_weather", "Tells the weather in a city at this moment.",
                     {text_parameter("city", "The name of the city")});
}

Reply ask_control(AuditClient& client, const std::string& name, ChatRequest request) {
  return client.ask({"/pack-control/" + name, std::move(request), filler_mark()}).reply;
}

Reply plain_control(AuditClient& client) {
  return ask_control(client, "plain", {.prompt = control_prompt, .max_tokens = 8});
}

}  // namespace

std::optional<std::string> tools_problem(AuditClient& client) {
  const Json tool = control_tool();
  const ChatRequest request{.prompt = control_prompt, .max_tokens = 64, .tools = {tool}};
  Reply with_tools;
  try {
    with_tools = ask_control(client, "tools", request);
  } catch (const RequestRefused& refused) {
    return std::string("the server refuses tools, so start it with a tool parser: ") +
           refused.what();
  }
  if (!with_tools.tool_calls.empty() || !with_tools.prompt_tokens) {
    return std::nullopt;
  }
  // The same words as text show what the count would be, had they reached the model.
  const int64_t plain = plain_control(client).prompt_tokens.value_or(0);
  const int64_t as_text =
      ask_control(client, "tools-as-text",
                  {.prompt = tool.dump() + " " + control_prompt, .max_tokens = 1})
          .prompt_tokens.value_or(0);
  if (as_text <= plain || 4 * (*with_tools.prompt_tokens - plain) >= as_text - plain) {
    return std::nullopt;
  }
  return "the server drops tools: the prompt has " + std::to_string(*with_tools.prompt_tokens) +
         " tokens with one and " + std::to_string(plain) +
         " without; serve the model with a chat template that takes tools";
}

std::optional<std::string> doubt_about_history(AuditClient& client) {
  const auto tokens_with = [&](const char* name, const std::string& city) {
    ToolCall call = call_of("get_weather", {{"city", city}});
    call.id = "call00001";
    const ChatRequest request{
        .max_tokens = 1,
        .history = {Json::Object{{"role", "user"}, {"content", control_prompt}},
                    assistant_message({.tool_calls = {call}}, 0), tool_message(call.id, "Rain")},
        .tools = {control_tool()}};
    return ask_control(client, name, request).prompt_tokens;
  };
  try {
    const std::optional<int64_t> tokens = tokens_with("short-call", "Oslo");
    if (tokens &&
        tokens == tokens_with("long-call", "Oslo, the capital and largest city of Norway")) {
      return "the chat template leaves earlier tool calls out, so the model sees their results "
             "alone; serve it with one that keeps them";
    }
  } catch (const RequestRefused&) {
    // The scenarios that have a history will say so.
  }
  return std::nullopt;
}

bool is_thinking(AuditClient& client) {
  const std::optional<Thinking>& asked = client.audit().endpoint.options().thinking;
  return asked ? asked->on : !plain_control(client).thoughts().empty();
}

size_t pack_concurrency(const Audit& audit, int64_t tokens_each) {
  constexpr int64_t usual = 8;
  constexpr int64_t most = 32;
  if (audit.options.concurrency) {
    return static_cast<size_t>(*audit.options.concurrency);
  }
  const int64_t slots = std::min(audit.count("slots").value_or(usual), most);
  return audit.fitting_together(static_cast<size_t>(slots), tokens_each);
}

}  // namespace quantgate
