#pragma once

#include <optional>
#include <string>

#include "runners/endpoint/chat.hpp"
#include "runners/endpoint/http.hpp"
#include "runners/endpoint/sse.hpp"

namespace quantgate {

// Builds a Reply from the bytes of a chat completion.
class ReplyStream {
 public:
  explicit ReplyStream(const ChatRequest& request) : request_(request) {}

  StreamStep feed(std::string_view bytes);

  // `body` is the whole response, for a server that ignored "stream".
  void finish(const std::string& body);

  const Reply& reply() const { return reply_; }

  // Why the bytes were not a whole reply, if they were not. It may quote the server at length.
  std::optional<std::string> problem() const;

 private:
  void take_event(const std::string& data);
  void take_choice(const Json& choice);
  void consider_cancelling();
  bool over() const { return done_ || problem_ || !reply_.cancelled_because.empty(); }

  const ChatRequest& request_;
  SseParser parser_;
  Reply reply_;
  size_t events_ = 0;
  bool done_ = false;
  std::optional<std::string> problem_;
};

}  // namespace quantgate
