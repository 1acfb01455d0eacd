#include "runners/endpoint/chat.hpp"

#include "core/text.hpp"

namespace quantgate {

std::string Reply::answer() const {
  constexpr std::string_view closing = "</think>";
  // The opening tag may have been part of the prompt.
  if (const size_t end = content.find(closing); end != std::string::npos) {
    return std::string(trim(std::string_view(content).substr(end + closing.size())));
  }
  return trim(content).starts_with("<think>") ? "" : std::string(trim(content));
}

bool Reply::stopped_by_itself() const {
  return finish_reason == "stop" || finish_reason == "eos_token";
}

Json ChatRequest::body(const std::string& model) const {
  Json::Object body{{"model", model},
                    {"messages", Json::Array{Json::Object{{"role", "user"}, {"content", prompt}}}},
                    {"max_tokens", max_tokens},
                    {"temperature", temperature},
                    {"top_p", 1},
                    {"frequency_penalty", 0},
                    {"presence_penalty", 0},
                    {"seed", seed},
                    {"stream", true},
                    {"stream_options", Json::Object{{"include_usage", true}}}};
  if (top_logprobs > 0) {
    body["logprobs"] = true;
    body["top_logprobs"] = top_logprobs;
  }
  return body;
}

Json to_json(const Reply& reply) {
  Json::Array tokens;
  for (const GeneratedToken& generated : reply.tokens) {
    Json::Array top;
    for (const Candidate& candidate : generated.top) {
      top.emplace_back(Json::Object{{"token", candidate.token}, {"logprob", candidate.logprob}});
    }
    tokens.emplace_back(Json::Object{{"token", generated.token}, {"top", top}});
  }
  return Json::Object{{"content", reply.content},
                      {"reasoning", reply.reasoning},
                      {"finish_reason", reply.finish_reason},
                      {"cancelled_because", reply.cancelled_because},
                      {"tokens", tokens},
                      {"prompt_tokens", reply.prompt_tokens},
                      {"completion_tokens", reply.completion_tokens},
                      {"cached_tokens", reply.cached_tokens},
                      {"retries", reply.retries},
                      {"seconds", reply.seconds}};
}

Reply reply_from_json(const Json& json) {
  Reply reply{.content = json.at("content").text(),
              .reasoning = json.at("reasoning").text(),
              .finish_reason = json.at("finish_reason").text(),
              .cancelled_because = json.at("cancelled_because").text(),
              .prompt_tokens = json.at("prompt_tokens").if_integer(),
              .completion_tokens = json.at("completion_tokens").if_integer(),
              .cached_tokens = json.at("cached_tokens").if_integer(),
              .retries = json.at("retries").texts(),
              .seconds = json.at("seconds").number()};
  for (const Json& generated : json.at("tokens").items()) {
    reply.tokens.push_back({generated.at("token").text()});
    for (const Json& candidate : generated.at("top").items()) {
      reply.tokens.back().top.push_back(
          {candidate.at("token").text(), candidate.at("logprob").number()});
    }
  }
  return reply;
}

}  // namespace quantgate
