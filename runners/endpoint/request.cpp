#include "runners/endpoint/request.hpp"

#include <fmt/core.h>

#include "core/random.hpp"
#include "runners/endpoint/dialect.hpp"
#include "runners/endpoint/ollama_api.hpp"

namespace quantgate {
namespace {

Json::Object question_of(const ChatRequest& request) {
  Json::Object body{{"max_tokens", request.max_tokens}};
  if (request.raw) {
    body["prompt"] = request.prompt_ids.empty() ? Json(request.prompt) : Json(request.prompt_ids);
    overlay(body, {{"logprobs", request.top_logprobs > 0 ? Json(request.top_logprobs) : Json()}});
    return body;
  }
  Json::Array messages = request.history;
  if (!request.prompt.empty()) {
    messages.emplace_back(Json::Object{{"role", "user"}, {"content", request.prompt}});
  }
  if (!request.answer_so_far.empty()) {
    messages.emplace_back(Json::Object{{"role", "assistant"}, {"content", request.answer_so_far}});
  }
  body["messages"] = messages;
  if (!request.tools.empty()) {
    body["tools"] = request.tools;
  }
  if (request.top_logprobs > 0) {
    overlay(body, {{"logprobs", true}, {"top_logprobs", request.top_logprobs}});
  }
  return body;
}

void add_switches(Json::Object& body, const ChatRequest& request, const Dialect& dialect) {
  // Plain OpenAI has no switch that every server takes.
  if (!request.raw && request.without_thinking && dialect.continuing) {
    overlay(body, dialect.thinking_off.front());
  }
  if (!request.prompt_ids.empty()) {
    overlay(body, dialect.naming_ids);
  }
  if (request.lists_by_id) {
    overlay(body, dialect.listing_ids);
  }
  if (!request.answer_so_far.empty() && dialect.continuing) {
    overlay(body, *dialect.continuing);
  }
  if (request.ignore_eos && dialect.takes_ignore_eos) {
    body["ignore_eos"] = true;
  }
}

}  // namespace

void overlay(Json::Object& body, const Json::Object& fields) {
  for (const auto& [name, value] : fields) {
    if (value.is_null()) {
      body.erase(name);
    } else if (value.is_object() && body[name].is_object()) {
      Json::Object merged = value.members();
      merged.merge(body[name].members());
      body[name] = merged;
    } else {
      body[name] = value;
    }
  }
}

PhrasedRequest Phrasing::phrase(const ChatRequest& request) const {
  const bool captured = request.captured.is_object();
  Json::Object body = captured ? request.captured.members() : question_of(request);
  if (captured || request.production_sampler) {
    overlay(body, sampler);
  } else {
    // Engines fill in what is omitted from the model's defaults, and a penalty corrupts a copy.
    overlay(body, {{"temperature", request.temperature},
                   {"top_p", 1},
                   {"frequency_penalty", 0},
                   {"presence_penalty", 0}});
    overlay(body, dialect->no_penalties);
  }
  if (!request.raw) {
    overlay(body, thinking);
  }
  add_switches(body, request, *dialect);
  if (!request.cache_group.empty() &&
      (request.raw ? dialect->completions_take_cache_salt : dialect->chat_takes_cache_salt)) {
    // A digest, since vLLM limits a salt's length and its characters.
    body["cache_salt"] = fmt::format("{}-{:016x}", salt, Random(0, request.cache_group).next());
  }
  if (request.cold) {
    overlay(body, dialect->cold);
  }
  overlay(body, request.fields);
  const Fit& fit = request.raw ? raw_fit : chat_fit;
  std::erase_if(body, [&](const auto& field) {
    return fit.left_out.contains(field.first) && request.captured[field.first].is_null();
  });
  const Json usage = request.streamed ? Json(Json::Object{{"include_usage", true}}) : Json();
  overlay(body, {{"model", model},
                 {"n", request.choices > 1 ? Json(request.choices) : Json()},
                 {"seed", request.seeded ? Json(request.seed) : Json()},
                 {"stream", request.streamed},
                 {"stream_options", usage}});
  overlay(body, extra_body);
  // What stands for the user's traffic goes the way that it would.
  const bool is_ours =
      captured ? is_in_ollama_words(request.captured) : !request.production_sampler;
  if (const auto native = fit.in_ollama_words && is_ours ? in_ollama_words(body) : std::nullopt) {
    return {*native, request.raw ? "/api/generate" : "/api/chat", true};
  }
  return {body, request.raw ? "/completions" : "/chat/completions"};
}

}  // namespace quantgate
