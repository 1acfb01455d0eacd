#pragma once

#include <string>
#include <vector>

#include "suites/audit.hpp"
#include "suites/common/check_results.hpp"

namespace quantgate {

struct Query {
  std::string name;
  ChatRequest request;
  Json expected;
  std::vector<std::string> after;  // the names of earlier queries that must have ended

  // These are then stored as its outcome, and do not end the check.
  bool may_be_refused = false;
  bool may_break = false;  // with no whole reply; it needs the other
};

// How a check talks to the server. What is stored already is not asked again, and a reply that is
// plainly looping is cancelled.
class AuditClient : public CheckResults {
 public:
  AuditClient(Audit& audit, Recorder& recorder, std::string id)
      : CheckResults(recorder.observations(), std::move(id)), audit_(audit), recorder_(recorder) {}

  Audit& audit() const { return audit_; }
  Random random(std::string_view name) const { return recorder_.random(key(name)); }

  uint64_t seed() const { return recorder_.seed(); }
  void show_progress(size_t done, size_t total) const { recorder_.show_progress(done, total); }

  // One that every engine accepts.
  int64_t sampler_seed(std::string_view name) const;

  // The first value ever given under this name, which a resumed run must keep to.
  Json remember(std::string_view name, const Json& value);

  Exchange ask(const Query& query);
  std::vector<Exchange> ask_all(const std::vector<Query>& queries, size_t concurrency = 1);

  // For queries that matter to each other: if one is missing, all are sent. The server's counters
  // are read before and after. A background query that was never sent has no exchange.
  std::vector<Exchange> ask_together(const std::vector<Query>& queries, size_t concurrency);

  // Whether the server takes a request of this kind, which needs a feature that it may lack.
  bool accepts(std::string_view feature, ChatRequest request);

  // Why a feature cannot be used, as `trial` returns it or the server refuses it; empty if it can.
  // It is tried once in a run, and the user is told at once.
  std::string obstacle(std::string_view feature, const std::function<std::string()>& trial);

  // For a trial. It is not stored.
  Reply try_out(const ChatRequest& request);

 private:
  void send(const std::vector<const Query*>& queries, size_t concurrency,
            const std::function<void(const Query&, Json::Object)>& on_exchange);
  std::vector<Exchange> stored(const std::vector<Query>& queries) const;

  Audit& audit_;
  Recorder& recorder_;
};

// For Query::expected.
inline Json filler_mark() {
  return Json::Object{{"filler", true}};
}

// It is cancelled once it is plainly looping.
ChatRequest watched(ChatRequest request);

// A request as it is stored: a message of over `longest` bytes keeps only its ends, 2 KiB each,
// since the seed remakes it.
Json abridged(const Json& body, size_t longest = size_t{64} << 10);

}  // namespace quantgate
