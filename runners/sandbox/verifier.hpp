#pragma once

#include <string>

#include "core/json.hpp"
#include "runners/endpoint/endpoint.hpp"

namespace quantgate {

// One of benchlocal's sandboxes, which the user has started: JSON over HTTP, a request at a time.
class Verifier {
 public:
  // The endpoint must outlive it. Throws UsageError.
  Verifier(const std::string& url, const Endpoint& endpoint);

  // These throw CheckError. The endpoint's secrets are taken out of what the sandbox says.
  void check_health();
  Json post(const std::string& route, const Json& body);

  // How a sandbox that calls the model itself reaches it. These fields hold the API key.
  Json::Object way_to_the_model() const;

 private:
  std::string answer_to(const std::string& route, HttpRequest request);

  ServerUrl url_;
  const Endpoint& endpoint_;
  HttpClient client_;
};

}  // namespace quantgate
