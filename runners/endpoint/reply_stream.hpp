#pragma once

#include <functional>
#include <optional>
#include <string>

#include "runners/endpoint/http.hpp"
#include "runners/endpoint/reply.hpp"
#include "runners/endpoint/sse.hpp"

namespace quantgate {

// Called as a reply grows. A reason that it returns cancels the stream and is stored.
using CancelRule = std::function<std::optional<std::string>(const Reply&)>;

// Builds a Reply from the bytes of a completion.
class ReplyStream {
 public:
  explicit ReplyStream(int64_t max_tokens, CancelRule reason_to_cancel = {},
                       bool bare_lines = false, size_t choices = 1)
      : max_tokens_(static_cast<size_t>(max_tokens)),
        choices_(choices),
        reason_to_cancel_(std::move(reason_to_cancel)),
        parser_(bare_lines),
        began_(bare_lines) {}

  StreamStep feed(std::string_view bytes);

  // `body` is the whole response, for one that was not streamed.
  void finish(const std::string& body);

  void cancel(const std::string& reason);

  Reply& reply() { return reply_; }

  // Why the bytes were not a whole reply, if they were not. It may quote the server at length.
  std::optional<std::string> problem() const;

  // Nothing was wrong with it but that it had no finish_reason.
  bool merely_stopped() const { return !problem_ && reply_.finish_reason.empty(); }

 private:
  void take_event(const std::string& data);
  bool hung_up() const { return problem_ || !reply_.cancelled_because.empty(); }

  size_t max_tokens_;
  size_t choices_;
  CancelRule reason_to_cancel_;
  SseParser parser_;
  Reply reply_;
  size_t events_ = 0;
  bool is_document_ = false;  // JSON, and not a stream
  bool began_;
  bool done_ = false;
  std::optional<std::string> problem_;
};

}  // namespace quantgate
