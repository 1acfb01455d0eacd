#pragma once

#include <functional>

#include "suites/common/audit_client.hpp"
#include "suites/traffic/flaw.hpp"

namespace quantgate::traffic {

// One request of a crowd. Those with the same draw have the same text.
struct Part {
  Shape shape;
  std::string draw;
};

// Each with a draw of its own.
std::vector<Part> parts_of(const Crowd& crowd, const std::string& name);

// Gives what came of some requests, which were sent at once. One procedure serves a check's two
// halves: it observes with a Player's, and judges with stored_plays().
using Play = std::function<std::vector<Attempt>(const std::string& name, const std::vector<Part>&)>;

Play stored_plays(const CheckResults& results);

// Sends the turns and the prompts that each request needs before it, and then the requests.
class Player {
 public:
  explicit Player(AuditClient& client);

  std::vector<Attempt> operator()(const std::string& name, const std::vector<Part>& parts) const;

  // The last of those steps alone.
  Query query_of(const std::string& name, const Part& part, const Json::Array& earlier) const;

  // The model reasons as it is served, and can be told not to.
  bool has_a_thinking_switch() const { return !quiet_.empty(); }

  // Of filler, for so many tokens.
  int64_t words_for(int64_t tokens) const;

  // Those of the notes that fill a page of the cache, or more.
  int64_t words_to_cache() const;

  // The most tokens that each of `together` requests may have, reply included.
  int64_t room_for(size_t together) const;

 private:
  Query finished(const std::string& name, ChatRequest request, bool may_think) const;
  void hold_conversations(const std::string& name, const std::vector<Part>& parts,
                          std::vector<Json::Array>& earlier) const;

  AuditClient& client_;
  bool thinks_ = false;
  bool always_thinks_ = false;
  Json::Object quiet_;  // the fields that turn thinking off
  double tokens_per_word_;
};

// Whether the model can do harder things than any task here. If not, it is held only to the plain
// ones, and to its own answers.
void examine(AuditClient& client);
bool is_capable(const CheckResults& results);  // throws DataError

}  // namespace quantgate::traffic
