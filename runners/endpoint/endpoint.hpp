#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "core/errors.hpp"
#include "core/record.hpp"
#include "runners/endpoint/chat.hpp"
#include "runners/endpoint/failure.hpp"
#include "runners/endpoint/server_url.hpp"

namespace quantgate {

// The server refused the request as invalid (400 or 422), which another request may not be.
class RequestRefused : public CheckError {
 public:
  using CheckError::CheckError;
};

// A server that had answered took a valid request, and then no longer took connections.
class ServerDied : public RunError {
 public:
  using RunError::RunError;
};

struct EndpointOptions {
  std::optional<std::string> model;
  std::string key_variable = "OPENAI_API_KEY";
  std::chrono::seconds stall_timeout{300};
};

// An OpenAI-compatible server. Whatever is not a whole reply is a RunError, so that a transport
// failure can never be scored as a wrong answer.
class Endpoint {
 public:
  Endpoint(ServerUrl url, EndpointOptions options);  // throws UsageError

  // Chooses the model and has it write a token. Call this first.
  Settings connect();

  Reply chat(const ChatRequest& request);

  const std::string& model() const { return model_; }
  std::optional<int64_t> context_tokens() const { return context_tokens_; }

 private:
  HttpRequest request_to(std::string_view route) const;
  std::optional<Json::Array> list_models() const;
  Json choose_model(const Json::Array& models) const;
  Reply complete(const ChatRequest& request) const;
  bool is_gone() const;

  ServerUrl url_;
  EndpointOptions options_;
  std::string key_;
  FailureExplainer explain_;
  std::string model_;
  std::optional<int64_t> context_tokens_;
};

}  // namespace quantgate
