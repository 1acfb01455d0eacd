#pragma once

#include <array>
#include <string>
#include <vector>

#include "suites/common/audit_client.hpp"
#include "suites/common/ending_counts.hpp"

// Tasks of the kinds that send a damaged model into a loop, run with the production sampler.
namespace quantgate {

inline constexpr std::array<std::string_view, 5> provocation_kinds = {"coding", "bug-hunt", "story",
                                                                      "arithmetic", "tool-error"};

// Where loops/provoked keeps its runs. termination/long-answers reads them too.
inline constexpr const char* provoked_runs = "/loops/provoked/run";

// Run N is of kind N modulo their number.
inline std::string_view kind_of_run(size_t run) {
  return provocation_kinds.at(run % provocation_kinds.size());
}

size_t planned_runs(const Audit& audit);
int64_t first_budget(const Audit& audit);

// What the context leaves of `wanted`.
int64_t budget_for_runs(const Audit& audit, int64_t wanted);

// Plays each run under `folder`, a tool's errors and all. A server that refuses tools gets no run
// that needs them.
void play_runs(AuditClient& client, const std::string& folder, const std::vector<size_t>& runs,
               int64_t budget);

// Plays the planned runs, and more while their rate of breakdowns is in doubt. Returns how many.
size_t play_until_settled(AuditClient& client);

// That looks at the rate this many times.
inline constexpr size_t provoked_looks = 3;
RateLimit provoked_limit(const CheckResults& seen);

// How many of the first `runs` the server takes.
size_t playable_runs(const CheckResults& seen, size_t runs);

// The last exchange of each run that is over, by its number.
std::map<size_t, Exchange> run_endings(const CheckResults& seen, const std::string& folder);

struct ProvocationSupport {
  Json::Array opening;  // the system prompt, if the server takes one
  bool takes_tools = false;
};
ProvocationSupport try_provoking(AuditClient& client);

}  // namespace quantgate
