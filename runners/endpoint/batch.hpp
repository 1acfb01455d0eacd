#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "core/errors.hpp"
#include "runners/endpoint/connection.hpp"
#include "runners/endpoint/request.hpp"

namespace quantgate {

// The server is up, and one request got no whole reply.
class RequestFailed : public CheckError {
 public:
  RequestFailed(const std::string& message, Json body)
      : CheckError(message), request(std::move(body)) {}

  Json request;  // as it was sent, less its credentials
};

// The server refused the request as invalid (400 or 422), which another request may not be.
class RequestRefused : public RequestFailed {
 public:
  using RequestFailed::RequestFailed;
};

// Requests that are not known when a batch begins, such as the later turns of a conversation. They
// are numbered in the order that they are given.
struct RequestFeed {
  std::function<bool()> has_more;
  std::function<std::optional<ChatRequest>()> next;  // none: not yet

  // Told of a request that was refused or answered unusably, which then does not end the batch.
  std::function<void(size_t index, const CheckError& why)> on_failure;
};

// Requests that run side by side, started in order. Whatever is not a whole reply is a RunError, so
// that a transport failure can never be scored as a wrong answer.
class RequestBatch {
 public:
  using OnReply = std::function<void(size_t index, const Json& body, Reply reply)>;

  // The first two must outlive it.
  RequestBatch(Connection& connection, const Phrasing& phrasing,
               const std::vector<ChatRequest>& requests, RequestFeed feed = {});
  RequestBatch(const RequestBatch&) = delete;
  RequestBatch& operator=(const RequestBatch&) = delete;
  ~RequestBatch() { hang_up(); }

  // `on_tick` is called at least ten times a second.
  void run(size_t concurrency, const OnReply& on_reply, const std::function<void()>& on_tick);

  // After an error: the bodies of the requests that were in flight, the failed one among them.
  Json::Array hang_up();

  // The failed request was turned away, as opposed to taken and broken.
  bool was_turned_away() const { return turned_away_; }

 private:
  using Clock = std::chrono::steady_clock;

  struct Waiting {
    size_t index;
    ChatRequest asked;
    std::vector<std::string> retries;
    size_t backoffs = 0;
    Clock::time_point not_before;
  };
  struct Flight {
    Waiting request;
    PhrasedRequest phrased;  // less its credentials
    HttpRequest sent;        // less its body
    ReplyStream stream;
    Clock::time_point began;
  };

  void add(ChatRequest request);
  void take_from_the_feed(size_t concurrency);
  bool may_start(const Waiting& next, size_t concurrency) const;
  void start(Waiting next);
  StreamStep take(Flight& flight, std::string_view bytes);
  bool retry(Flight& flight, const HttpResponse& response);
  void land(const HttpClient::Finished& finished, const OnReply& on_reply);
  void check(Flight& flight, const HttpResponse& response);
  void deliver(HttpClient::Ticket ticket, const OnReply& on_reply);
  void drop_the_background(const OnReply& on_reply);

  Connection& connection_;
  const Phrasing& phrasing_;
  RequestFeed feed_;
  size_t added_ = 0;
  std::deque<Waiting> waiting_;
  std::map<HttpClient::Ticket, std::unique_ptr<Flight>> flights_;
  size_t foreground_left_ = 0;
  size_t admitted_ = SIZE_MAX;  // the most in flight that the server has been seen to take
  const Flight* last_writer_ = nullptr;
  bool turned_away_ = false;
  Clock::time_point began_ = Clock::now();
};

}  // namespace quantgate
