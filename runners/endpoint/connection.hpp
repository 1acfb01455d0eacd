#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "runners/endpoint/failure.hpp"
#include "runners/endpoint/http.hpp"
#include "runners/endpoint/server_url.hpp"

namespace quantgate {

struct ConnectionOptions {
  std::string key_variable;          // none by default: OPENAI_API_KEY is somebody's paid key
  std::vector<std::string> headers;  // "Name: value"
  std::vector<std::string> body_credentials;
  NetworkOptions network;
  std::optional<std::chrono::seconds> stall_timeout;  // none: by the size of the prompt
};

// The way to one server, with its credentials.
class Connection {
 public:
  Connection(ServerUrl url, const ConnectionOptions& options);  // throws UsageError

  // `address` is one of url()'s.
  HttpRequest get(std::string address) const;

  // `unseen_tokens` may be written before any of the response comes.
  HttpRequest post(std::string address, std::string body, int64_t unseen_tokens = 0) const;

  // Sends it again while the server says that it is busy.
  HttpResponse send_patiently(const HttpRequest& request);

  HttpClient& client() { return client_; }
  const ServerUrl& url() const { return url_; }
  const FailureExplainer& explain() const { return explain_; }

 private:
  ServerUrl url_;
  std::optional<std::chrono::seconds> stall_timeout_;
  std::vector<std::string> headers_;
  FailureExplainer explain_;
  HttpClient client_;
};

// How long to wait before sending a request again, if at all. Only one that the server turned away
// is: one that broke may have found a fault.
std::optional<std::chrono::milliseconds> retry_delay(const HttpResponse& response, size_t retries);

}  // namespace quantgate
