#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "core/json.hpp"

// An OpenAI-compatible server on loopback, for planting faults. By default it is healthy.
namespace quantgate::test {

struct Question {
  std::string prompt;
  Json body;
  size_t number;  // of chat requests before it

  bool is_handshake() const { return prompt == "Say hello."; }
  bool is_greedy() const { return body.at("temperature").number() == 0; }
  std::string needle() const;  // the code in the prompt, if any
};

struct Answer {
  std::string content;  // streamed a word at a time
  std::string reasoning;
  std::string finish_reason = "stop";  // empty: the stream ends without one
  bool endless = false;                // the content is sent again until the client hangs up
  bool hang = false;                   // only pings are sent
  std::optional<int64_t> prompt_tokens;

  // With logprobs, each word is listed beside `rival`, which is `lead` nats behind it.
  bool logprobs = true;
  std::map<std::string, std::string> rival;
  double lead = 5;
};

struct RawResponse {
  int status;
  std::string body;
  std::string content_type = "application/json";
  std::map<std::string, std::string> headers;
};

struct RawRequest {
  std::string path;
  std::string authorization;
  std::string body;

  bool is_chat() const { return path.ends_with("/chat/completions"); }
};

struct Faults {
  // Changes the healthy answer.
  std::function<void(const Question&, Answer&)> answer;

  // Replaces the whole response, on any route.
  std::function<std::optional<RawResponse>(const RawRequest&)> response;
};

class FakeServer {
 public:
  explicit FakeServer(Faults faults = {});
  ~FakeServer();

  std::string host_and_port() const;
  std::string url() const { return "http://" + host_and_port(); }
  size_t chat_requests() const;

  // Closes the port, as a crash would.
  void stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace quantgate::test
