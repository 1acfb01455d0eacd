#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "core/settings.hpp"
#include "runners/endpoint/batch.hpp"
#include "runners/endpoint/dialect.hpp"
#include "runners/endpoint/server_log.hpp"
#include "runners/endpoint/thinking.hpp"

namespace quantgate {

// A server that had answered took valid requests, and then no longer served any.
class ServerDied : public RunError {
 public:
  ServerDied(const std::string& message, Json::Array bodies)
      : RunError(message), in_flight(std::move(bodies)) {}

  Json::Array in_flight;
};

struct EndpointOptions {
  ConnectionOptions connection;
  std::optional<std::string> model;
  std::optional<std::string> engine;  // none: it is detected
  std::optional<std::string> server_log;
  bool log_was_found = false;  // and not named, so it may be another server's
  std::optional<Thinking> thinking;
  Json::Object sampler;
  Json::Object extra_body;
};

// An OpenAI-compatible server.
class Endpoint {
 public:
  Endpoint(ServerUrl url, EndpointOptions options);  // throws UsageError

  // Chooses the model, has it write a token, and finds out what is serving it. Call this first.
  Settings connect();

  // See fit_phrasing(). It does so once for each route, and then returns nothing.
  std::vector<std::string> fit_requests(bool raw);

  // As RequestBatch::run(). Also throws ServerDied.
  void chat(const std::vector<ChatRequest>& requests, size_t concurrency,
            const RequestBatch::OnReply& on_reply, const std::function<void()>& on_tick,
            const RequestFeed& feed = {});

  // The engine's running totals under our names, `accepted_at` (a list, by draft position),
  // `pool_slots`, and `started` and `boots`, which a restart changes. Only what the server tells is
  // there.
  Json::Object counters(bool new_connection = false);

  // As TokenQuery has it. Empty where the server will not tell.
  std::vector<int64_t> tokenize(const std::string& message, const std::string& text);

  // One of the engine's own routes. Null if it fails.
  Json page(const std::string& route);

  // These two are empty without a log.
  std::string boot_line_with(std::string_view part);
  std::vector<std::string> log_tail() const;

  const Dialect& dialect() const { return *phrasing_.dialect; }
  const Phrasing& phrasing() const { return phrasing_; }
  const Connection& connection() const { return connection_; }
  const EndpointOptions& options() const { return options_; }

 private:
  HttpResponse get(const std::string& route, bool new_connection = false);
  std::string post(const std::string& route, const Json& body);
  Reply try_out(const Phrasing& phrasing, const ChatRequest& request);
  Settings inquire(const Settings& listed);
  bool is_gone(bool turned_away);

  EndpointOptions options_;
  Connection connection_;
  std::optional<ServerLog> log_;
  Phrasing phrasing_;
  std::set<bool> fitted_;    // by `raw`
  std::string engine_root_;  // under llama-swap, the way to the engine's own routes
};

}  // namespace quantgate
