#include "runners/endpoint/request.hpp"

#include "runners/endpoint/dialect.hpp"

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

Json Phrasing::body(const ChatRequest& request) const {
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
  if (!request.prompt_ids.empty()) {
    overlay(body, dialect->naming_ids);
  }
  if (!request.answer_so_far.empty() && dialect->continuing) {
    overlay(body, *dialect->continuing);
  }
  if (request.ignore_eos && dialect->takes_ignore_eos) {
    body["ignore_eos"] = true;
  }
  if (!request.cache_group.empty() && dialect->takes_cache_salt) {
    body["cache_salt"] = salt + "-" + request.cache_group;
  }
  if (request.cold) {
    overlay(body, dialect->cold);
  }
  const Json usage = request.streamed ? Json(Json::Object{{"include_usage", true}}) : Json();
  overlay(body, {{"model", model},
                 {"n", Json()},
                 {"seed", request.seed},
                 {"stream", request.streamed},
                 {"stream_options", usage}});
  overlay(body, extra_body);
  return body;
}

}  // namespace quantgate
