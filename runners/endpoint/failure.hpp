#pragma once

#include <string>

#include "runners/endpoint/http.hpp"
#include "runners/secrets/secrets.hpp"

namespace quantgate {

// The message in an error body of any engine's shape, or else the body.
std::string error_message_in(const std::string& body);

bool is_html(const HttpResponse& response);

// Says, in one line each, why a request failed and what to do about it.
struct FailureExplainer {
  Secrets secrets;
  std::string key_variable;  // the environment variable that holds the API key
  bool has_key;

  // `url` is the one that is safe to print.
  std::string failed(const std::string& url, const HttpRequest& request,
                     const HttpResponse& response) const;

  // For a 200 whose body is not what the API promises.
  std::string unusable(const std::string& url, const HttpResponse& response,
                       const std::string& problem) const;

  // The server's words, short, on one line and without secrets.
  std::string quote(const std::string& text) const;
};

}  // namespace quantgate
