#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace quantgate {

inline constexpr size_t max_body_bytes = size_t{4} << 20;
inline constexpr size_t max_stream_bytes = size_t{256} << 20;

// What a piece of a stream meant to its reader.
enum class StreamStep {
  idle,      // a ping, say: the stall timer runs on
  progress,  // the stall timer starts again
  last,      // the response should end now; if it lingers, hang up
  enough,    // hang up
};

struct HttpRequest {
  std::string url;
  std::vector<std::string> headers;
  std::optional<std::string> body;  // POST when set
  std::chrono::seconds stall_timeout{0};
  bool new_connection = false;

  // When set, gets the body of a 200 response as it arrives. What it throws comes out of the
  // client.
  std::function<StreamStep(std::string_view)> on_stream;
};

struct HttpResponse {
  enum class Transport { ok, unreachable, unknown_host, tls, stalled, broken, too_large };

  Transport transport = Transport::ok;
  std::string transport_detail;
  long status = 0;
  std::map<std::string, std::string> headers;  // by lower-case name
  std::string redirect;
  std::chrono::seconds retry_after{0};
  std::string body;  // of a stream, only what came before its reader saw progress

  bool succeeded() const { return transport == Transport::ok && status == 200; }
  std::string header(const std::string& name) const {
    return headers.contains(name) ? headers.at(name) : "";
  }
};

struct NetworkOptions {
  std::string proxy;    // empty: what http_proxy and its kin say, but none for loopback
  std::string ca_file;  // empty: the system's
};

// Any number of requests at once on one thread, over connections that are kept and used again.
// There are no retries. Redirects are not followed, so a key goes only where the user sent it.
//
// A request stalls only when none in flight makes progress, since it may be queued behind them.
class HttpClient {
 public:
  using Ticket = size_t;
  struct Finished {
    Ticket ticket;
    HttpResponse response;
  };

  explicit HttpClient(NetworkOptions options = {});
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient();

  Ticket start(HttpRequest request);

  // Hangs up, if it is still in flight. It is never reported as finished.
  void abandon(Ticket ticket);

  // Moves every request on, waiting a tenth of a second at most. Throws Interrupted.
  std::optional<Finished> poll();

  // Starts one and waits for it. Throws Interrupted.
  HttpResponse send(HttpRequest request);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace quantgate
