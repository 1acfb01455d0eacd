#include "runners/endpoint/reply_stream.hpp"

#include "core/errors.hpp"
#include "core/text.hpp"
#include "runners/endpoint/chunk.hpp"

namespace quantgate {
namespace {

// A server that writes more than this for each token of the budget is ignoring the budget.
constexpr size_t max_bytes_per_token = 64;

}  // namespace

StreamStep ReplyStream::feed(std::string_view bytes) {
  if (!began_ && !trim(bytes).empty()) {
    began_ = true;
    is_document_ = trim(bytes).starts_with('{');
  }
  if (is_document_) {
    return StreamStep::idle;
  }
  // The connection can be used again only if the response is read to its end, which follows [DONE].
  if (done_) {
    return trim(bytes).empty() ? StreamStep::idle : StreamStep::enough;
  }
  const int64_t before = reply_.arrival.chunks;
  try {
    parser_.feed(bytes, [this](const std::string& data) { take_event(data); });
  } catch (const DataError& error) {
    problem_ = error.what();
  }
  if (hung_up()) {
    return StreamStep::enough;
  }
  if (done_) {
    return StreamStep::last;
  }
  return reply_.arrival.chunks > before ? StreamStep::progress : StreamStep::idle;
}

void ReplyStream::finish(const std::string& body) {
  feed("\n\n\n");  // ends a last event whose blank line never came
  if (events_ == 0 && trim(body).starts_with('{')) {
    take_event(body);
  }
  if (events_ == 0 && !hung_up()) {
    problem_ = body.empty() ? "it is empty" : "it has no events: " + body;
  }
}

void ReplyStream::cancel(const std::string& reason) {
  reply_.cancelled_because = reason;
  reply_.finish_reason = reply_.finish_reason.empty() ? Reply::cancelled : reply_.finish_reason;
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
  if (done_ || hung_up()) {
    return;
  }
  const size_t before = reply_.text_bytes();
  try {
    add_chunk(data, max_tokens_, reply_, choices_);
  } catch (const DataError& error) {
    problem_ = error.what();
    return;
  }
  const size_t bytes = reply_.text_bytes();
  const bool is_loading =
      reply_.reasoning.starts_with(banner_rule) && reply_.reasoning.size() < 4096;
  if (bytes <= before || is_loading) {
    return;
  }
  ++reply_.arrival.chunks;
  if (bytes > max_bytes_per_token * (max_tokens_ + 16) * choices_) {
    cancel("the server ignores max_tokens");
  } else if (reason_to_cancel_ && reply_.finish_reason.empty()) {
    if (const std::optional<std::string> reason = reason_to_cancel_(reply_)) {
      cancel(*reason);
    }
  }
}

}  // namespace quantgate
