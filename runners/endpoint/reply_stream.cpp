#include "runners/endpoint/reply_stream.hpp"

#include <cmath>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "runners/endpoint/failure.hpp"

namespace quantgate {
namespace {

// A server that writes more than this for each token of the budget is ignoring the budget.
constexpr size_t max_bytes_per_token = 64;
constexpr size_t max_candidates = 20;

GeneratedToken read_token(const Json& entry) {
  GeneratedToken generated{entry["token"].text_or("")};
  for (const Json& candidate : entry["top_logprobs"].items_or_none()) {
    if (generated.top.size() < max_candidates) {
      generated.top.push_back(
          {candidate["token"].text_or(""), candidate["logprob"].if_number().value_or(NAN)});
    }
  }
  return generated;
}

}  // namespace

StreamStep ReplyStream::feed(std::string_view bytes) {
  const size_t before = reply_.text_bytes();
  try {
    for (const std::string& data : parser_.feed(bytes)) {
      take_event(data);
    }
  } catch (const DataError& error) {
    problem_ = error.what();
  }
  if (over()) {
    return StreamStep::enough;
  }
  return reply_.text_bytes() > before ? StreamStep::progress : StreamStep::idle;
}

void ReplyStream::finish(const std::string& body) {
  feed("\n\n\n");  // ends a last event whose blank line never came
  if (events_ == 0 && trim(body).starts_with('{')) {
    take_event(body);
  }
  if (events_ == 0 && !problem_) {
    problem_ = body.empty() ? "it is empty" : "it has no events: " + body;
  }
}

std::optional<std::string> ReplyStream::problem() const {
  if (problem_) {
    return problem_;
  }
  if (reply_.finish_reason.empty()) {
    return "the stream ended with no finish_reason";
  }
  if (reply_.finish_reason == "abort" || reply_.finish_reason == "error") {
    return "its finish_reason is " + reply_.finish_reason;
  }
  return std::nullopt;
}

void ReplyStream::take_event(const std::string& data) {
  ++events_;
  done_ = done_ || data == "[DONE]";
  if (over()) {
    return;
  }
  Json event;
  try {
    event = Json::parse(data);
  } catch (const DataError& error) {
    problem_ = std::string(error.what()) + ": " + data;
    return;
  }
  if (!event["error"].is_null() || event["object"].text_or("") == "error") {
    problem_ = "it reports an error: " + error_message_in(data);
    return;
  }
  if (const Json usage = event["usage"]; usage.is_object()) {
    reply_.prompt_tokens = usage["prompt_tokens"].if_integer();
    reply_.completion_tokens = usage["completion_tokens"].if_integer();
    reply_.cached_tokens = usage["prompt_tokens_details"]["cached_tokens"].if_integer();
  }
  if (const Json::Array choices = event["choices"].items_or_none(); !choices.empty()) {
    take_choice(choices.front());
    consider_cancelling();
  }
}

void ReplyStream::take_choice(const Json& choice) {
  const Json delta = choice["delta"].is_object() ? choice["delta"] : choice["message"];
  reply_.content += delta["content"].text_or("");
  // Some engines send the same text under both names.
  const std::string reasoning = delta["reasoning_content"].text_or("");
  reply_.reasoning += reasoning.empty() ? delta["reasoning"].text_or("") : reasoning;
  for (const Json& entry : choice["logprobs"]["content"].items_or_none()) {
    if (reply_.tokens.size() < static_cast<size_t>(request_.max_tokens)) {
      reply_.tokens.push_back(read_token(entry));
    }
  }
  if (const std::string reason = choice["finish_reason"].text_or(""); !reason.empty()) {
    reply_.finish_reason = reason;
  }
}

void ReplyStream::consider_cancelling() {
  std::optional<std::string> reason;
  if (reply_.text_bytes() > max_bytes_per_token * static_cast<size_t>(request_.max_tokens + 16)) {
    reason = "the server ignores max_tokens";
  } else if (request_.reason_to_cancel && reply_.finish_reason.empty()) {
    reason = request_.reason_to_cancel(reply_);
  }
  if (reason) {
    reply_.cancelled_because = *reason;
    reply_.finish_reason = reply_.finish_reason.empty() ? Reply::cancelled : reply_.finish_reason;
  }
}

}  // namespace quantgate
