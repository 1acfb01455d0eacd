#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "tests/support/fake_engines.hpp"

// An OpenAI-compatible server on loopback, for planting faults. By default it is healthy.
namespace quantgate::test {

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
  std::multimap<std::string, std::string> headers;
  int client_port;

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
  // With a certificate, which is a PEM file that also holds its key, it speaks HTTPS.
  explicit FakeServer(Faults faults = {}, Engine engine = {}, const std::string& certificate = "");
  ~FakeServer();

  std::string host_and_port() const;
  std::string url() const { return "http://" + host_and_port(); }
  size_t chat_requests() const;

  // Changes its counters, as a restart or a full cache would.
  void alter(const std::function<void(Totals&)>& change);

  // Closes the port, as a crash would.
  void stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace quantgate::test
