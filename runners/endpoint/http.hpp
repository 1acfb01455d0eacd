#pragma once

#include <chrono>
#include <functional>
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
  enough,    // hang up
};

struct HttpRequest {
  std::string url;
  std::vector<std::string> headers;
  std::optional<std::string> body;  // POST when set
  std::chrono::seconds stall_timeout;

  // When set, gets the body of a 200 response as it arrives. What it throws comes out of send().
  std::function<StreamStep(std::string_view)> on_stream;
};

struct HttpResponse {
  enum class Transport { ok, unreachable, unknown_host, tls, stalled, broken, too_large };

  Transport transport = Transport::ok;
  std::string transport_detail;
  long status = 0;
  std::string content_type;
  std::string redirect;
  std::chrono::seconds retry_after{0};
  std::string body;  // of a stream, at most the first max_body_bytes

  bool succeeded() const { return transport == Transport::ok && status == 200; }
};

// One request, with no retry. Redirects are not followed, so a key goes only where the user sent
// it. Throws Interrupted.
HttpResponse send(const HttpRequest& request);

}  // namespace quantgate
