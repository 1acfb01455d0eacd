#pragma once

#include <functional>
#include <optional>
#include <string>

#include "suites/common/audit_client.hpp"
#include "suites/packs/plan.hpp"

// Scenarios, asked side by side, each for as many turns as it takes.
namespace quantgate {

// `follow` and `conclude` may throw CheckError, which costs this episode alone.
struct Episode {
  Json expected;
  std::optional<ChatRequest> opening;  // none: it needs no request of ours

  // Optional: the next request, if there is one.
  std::function<std::optional<ChatRequest>(const Reply&)> follow;
  size_t likely_turns = 1;  // of the known route

  // Of a built-in pack, whose route is known: a reply's budget, where the context has room for it.
  std::optional<int64_t> full_budget;

  // Optional: the exchange's outcome, from the last reply.
  std::function<Json(const Reply&)> conclude;
  bool concludes_slowly = false;  // so it does that on another thread

  std::string buried_facts;  // where the stored request has only the ends of its prompt
};

// Plays what is not stored yet. `make` is called with rising indices into the plan's ids, and may
// throw CheckError. Once the others are done, this throws CheckError if any episode brought no
// result. One that does not fit the server's context is set apart instead.
void play_episodes(AuditClient& client, const PackPlan& plan, size_t concurrency,
                   const std::function<Episode(size_t index, size_t repeat)>& make);

}  // namespace quantgate
