#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace quantgate {

bool is_loopback_url(const std::string& address);

// For a value in a query.
std::string url_encoded(const std::string& text);

// Where an OpenAI-compatible API lives, however the user spelled it: with or without the scheme,
// "/v1", a route under it, or a last slash.
class ServerUrl {
 public:
  explicit ServerUrl(const std::string& typed);  // throws UsageError

  // "http://host:8000/v1", without credentials or query: safe to print and to store.
  const std::string& shown() const { return shown_; }
  std::string shown_root() const;  // less the "/v1"

  // For requests only: a route under "/v1", and one beside it, such as "/metrics".
  std::string with_credentials(std::string_view route) const;
  std::string at_root(std::string_view route) const;

  bool is_loopback() const { return is_loopback_; }
  const std::string& port() const { return port_; }

  const std::vector<std::string>& secrets() const { return secrets_; }

 private:
  std::string shown_;
  std::string base_;
  std::string query_;
  std::string port_;
  bool is_loopback_ = false;
  std::vector<std::string> secrets_;
};

}  // namespace quantgate
