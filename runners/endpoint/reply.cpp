#include "runners/endpoint/reply.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"

namespace quantgate {
namespace {

constexpr std::string_view opening_tag = "<think>";
constexpr std::string_view closing_tag = "</think>";

Json to_json(const std::vector<GeneratedToken>& tokens) {
  Json::Array all;
  for (const GeneratedToken& generated : tokens) {
    Json::Array top;
    for (const Candidate& candidate : generated.top) {
      top.emplace_back(Json::Object{{"token", candidate.token}, {"logprob", candidate.logprob}});
    }
    all.emplace_back(Json::Object{{"token", generated.token}, {"top", top}});
  }
  return all;
}

size_t own_bytes(const Reply& reply) {
  size_t bytes = reply.reasoning.size() + reply.content.size();
  for (const ToolCall& call : reply.tool_calls) {
    bytes += call.id.size() + call.name.size() + call.arguments.size();
  }
  return bytes;
}

Json tool_call_json(const ToolCall& call) {
  const std::string arguments = trim(call.arguments).empty() ? "{}" : call.arguments;
  return Json::Object{{"id", call.id},
                      {"type", "function"},
                      {"function", Json::Object{{"name", call.name}, {"arguments", arguments}}}};
}

}  // namespace

std::vector<const Reply*> Reply::choices() const {
  std::vector<const Reply*> all = {this};
  for (const Reply& other : other_choices) {
    all.push_back(&other);
  }
  return all;
}

std::string Reply::all_written() const {
  std::vector<std::string> parts;
  for (const Reply* choice : choices()) {
    parts.push_back(choice->text());
    for (const ToolCall& call : choice->tool_calls) {
      parts.push_back(call.name + ' ' + call.arguments);
    }
  }
  return join(parts, "\n");
}

size_t Reply::text_bytes() const {
  size_t bytes = own_bytes(*this);
  for (const Reply& other : other_choices) {
    bytes += own_bytes(other);
  }
  return bytes;
}

std::string Reply::answer() const {
  // The opening tag may have been part of the prompt.
  if (const size_t end = content.find(closing_tag); end != std::string::npos) {
    return std::string(trim(std::string_view(content).substr(end + closing_tag.size())));
  }
  return trim(content).starts_with(opening_tag) ? "" : std::string(trim(content));
}

std::string Reply::thoughts() const {
  const size_t end = content.find(closing_tag);
  std::string_view tagged = trim(std::string_view(content).substr(0, end));
  if (tagged.starts_with(opening_tag)) {
    tagged.remove_prefix(opening_tag.size());
  } else if (end == std::string::npos) {
    tagged = {};
  }
  return std::string(trim(reasoning + std::string(tagged)));
}

bool Reply::stopped_by_itself() const {
  return finish_reason == "stop" || finish_reason == "eos_token" || finish_reason == "tool_calls";
}

int64_t Reply::tokens_written() const {
  // A chunk holds a token or more, and a token about four bytes.
  return completion_tokens.value_or(
      std::max(arrival.chunks, static_cast<int64_t>(text_bytes() / 4)));
}

int64_t Reply::tokens_thought() const {
  // Without a reasoning parser, some engines count 0.
  if (reasoning_tokens > 0) {
    return *reasoning_tokens;
  }
  const double share = static_cast<double>(thoughts().size()) /
                       static_cast<double>(std::max<size_t>(text_bytes(), 1));
  return static_cast<int64_t>(share * static_cast<double>(tokens_written()));
}

Json assistant_message(const Reply& reply, size_t turn) {
  Json::Object message{{"role", "assistant"}, {"content", reply.answer()}};
  Json::Array calls;
  for (ToolCall call : reply.tool_calls) {
    // Mistral's template takes only ids of nine letters and digits.
    call.id = call.id.empty() ? fmt::format("call{:02}{:03}", turn, calls.size()) : call.id;
    calls.push_back(tool_call_json(call));
  }
  if (!calls.empty()) {
    message["tool_calls"] = calls;
  }
  return message;
}

namespace {

Json::Object choice_json(const Reply& reply) {
  Json::Array calls;
  for (const ToolCall& call : reply.tool_calls) {
    calls.emplace_back(
        Json::Object{{"id", call.id}, {"name", call.name}, {"arguments", call.arguments}});
  }
  const Arrival& arrival = reply.arrival;
  Json::Object json{{"content", reply.content},
                    {"reasoning", reply.reasoning},
                    {"tool_calls", calls},
                    {"finish_reason", reply.finish_reason},
                    {"cancelled_because", reply.cancelled_because},
                    {"tokens", to_json(reply.tokens)},
                    {"prompt_tokens", reply.prompt_tokens},
                    {"completion_tokens", reply.completion_tokens},
                    {"cached_tokens", reply.cached_tokens},
                    {"reasoning_tokens", reply.reasoning_tokens},
                    {"drafted_tokens", reply.drafted_tokens},
                    {"accepted_tokens", reply.accepted_tokens},
                    {"retries", reply.retries},
                    {"seconds", reply.seconds},
                    {"arrival", Json::Object{{"sent_at", arrival.sent_at},
                                             {"first_text", arrival.first_text},
                                             {"last_text", arrival.last_text},
                                             {"chunks", arrival.chunks},
                                             {"turns", arrival.turns}}}};
  if (!reply.strays.empty()) {
    json["strays"] = reply.strays;
  }
  return json;
}

Reply choice_from(const Json& json) {
  // What is read with [] may be left out.
  Reply reply{.content = json.at("content").text(),
              .reasoning = json.at("reasoning").text(),
              .finish_reason = json.at("finish_reason").text(),
              .cancelled_because = json.at("cancelled_because").text(),
              .prompt_tokens = json.at("prompt_tokens").if_integer(),
              .completion_tokens = json.at("completion_tokens").if_integer(),
              .cached_tokens = json.at("cached_tokens").if_integer(),
              .reasoning_tokens = json["reasoning_tokens"].if_integer(),
              .drafted_tokens = json["drafted_tokens"].if_integer(),
              .accepted_tokens = json["accepted_tokens"].if_integer(),
              .retries = json.at("retries").texts(),
              .seconds = json.at("seconds").number()};
  if (const Json strays = json["strays"]; strays.is_object()) {
    for (const auto& [name, text] : strays.members()) {
      reply.strays[name] = text.text();
    }
  }
  for (const Json& call : json["tool_calls"].items_or_none()) {
    reply.tool_calls.push_back(
        {call.at("id").text(), call.at("name").text(), call.at("arguments").text()});
  }
  for (const Json& generated : json.at("tokens").items()) {
    reply.tokens.push_back({generated.at("token").text()});
    for (const Json& candidate : generated.at("top").items()) {
      reply.tokens.back().top.push_back(
          {candidate.at("token").text(), candidate.at("logprob").number()});
    }
  }
  if (const Json arrival = json["arrival"]; arrival.is_object()) {
    reply.arrival = {arrival.at("sent_at").number(), arrival.at("first_text").number(),
                     arrival.at("last_text").number(), arrival.at("chunks").integer(),
                     arrival.at("turns").integer()};
  }
  return reply;
}

}  // namespace

Json to_json(const Reply& reply) {
  Json::Object json = choice_json(reply);
  Json::Array others;
  std::ranges::transform(reply.other_choices, std::back_inserter(others), choice_json);
  if (!others.empty()) {
    json["other_choices"] = others;
  }
  return json;
}

Reply reply_from_json(const Json& json) {
  Reply reply = choice_from(json);
  std::ranges::transform(json["other_choices"].items_or_none(),
                         std::back_inserter(reply.other_choices), choice_from);
  return reply;
}

}  // namespace quantgate
