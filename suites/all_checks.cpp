#include "suites/all_checks.hpp"

#include <algorithm>

#include "core/findings.hpp"
#include "suites/common/coverage.hpp"
#include "suites/common/ending_counts.hpp"
#include "suites/common/fork.hpp"
#include "suites/common/further_faults.hpp"
#include "suites/common/liveness.hpp"
#include "suites/packs/packs.hpp"

namespace quantgate {
namespace {

constexpr int64_t shared_judge_changes = 4;

// The user's own packs take the place of ours.
std::vector<AuditCheck> listed_checks(const PackOptions& packs) {
  std::vector<AuditCheck> all;
#define QUANTGATE_ADDRESS(name) name,
  for (auto* family : {QUANTGATE_AUDIT_CHECKS(QUANTGATE_ADDRESS)}) {
    const bool is_replaced = family == pack_checks && !packs.files.empty();
    std::ranges::move(is_replaced ? own_pack_checks(packs) : family(), std::back_inserter(all));
  }
#undef QUANTGATE_ADDRESS
  return all;
}

Judgement judge(const AuditCheck& check, const CheckResults& results) {
  if (auto death = judge_liveness(results)) {
    return *death;
  }
  std::vector<Exchange> watched;
  if (!check.counts_loops_itself) {
    watched = results.exchanges();
  }
  if (check.shared_replies != nullptr) {
    std::ranges::move(results.exchanges(check.shared_replies), std::back_inserter(watched));
  }
  const EndingCounts endings(watched);
  std::optional<Judgement> breakdowns = endings.fault(watch_limit(results));
  const std::optional<Judgement> bad_logprobs = judge_logprobs(watched);
  if (breakdowns && bad_logprobs) {
    add_finding(*breakdowns, *bad_logprobs);
  }
  if (breakdowns || bad_logprobs) {
    return breakdowns ? *breakdowns : *bad_logprobs;
  }
  Judgement judgement = check.judge(results);
  endings.hold(judgement, watch_limit(results), "try another --seed");
  hold_to_concurrency(judgement, results);
  return judgement;
}

void observe(const AuditCheck& check, Audit& audit, Recorder& recorder) {
  AuditClient client(audit, recorder, check.id);
  if (audit.options.max_loop_rate) {
    client.remember("/max-loop-rate", *audit.options.max_loop_rate);
  }
  if (audit.options.concurrency) {
    client.remember("/concurrency", *audit.options.concurrency);
  }
  try {
    audit.has_no_server ? check.observe(client) : observe_liveness(client, check.observe);
  } catch (const CheckError&) {
    audit.forecast.finish(check.id);
    throw;
  }
  audit.forecast.finish(check.id);
}

}  // namespace

Check check_of(const AuditCheck& check) {
  return {.id = check.id,
          .description = check.description,
          .revision = check.revision,
          .judge_revision = check.judge_revision + shared_judge_changes,
          .judge =
              [check](const Observations& all) {
                const CheckResults results(all, check.id);
                return with_further_faults(judge(check, results), check, results);
              },
          .keeps_partial_evidence = check.is_pack};
}

std::vector<RunnableCheck> audit_checks(const PackOptions& packs) {
  std::vector<RunnableCheck> runnable;
  for (const AuditCheck& check : listed_checks(packs)) {
    runnable.push_back({check_of(check), [check](Audit& audit, Recorder& recorder) {
                          observe(check, audit, recorder);
                        }});
  }
  return runnable;
}

std::vector<std::string> usual_audit_checks(const Audit& audit) {
  const AuditOptions& options = audit.options;
  std::vector<std::string> ids;
  for (const AuditCheck& check : listed_checks(options.packs)) {
    if (check.is_wanted != nullptr
            ? check.is_wanted(audit)
            : options.runs_the_profile() && check.from_profile <= options.profile) {
      ids.push_back(check.id);
    }
  }
  return ids;
}

Cost cost_of_audit_check(const Audit& audit, size_t index) {
  const AuditCheck check = listed_checks(audit.options.packs).at(index);
  return check.cost ? check.cost(audit) : Cost();
}

void expect_audit_checks(Audit& audit, const std::vector<size_t>& indices) {
  const std::vector<AuditCheck> checks = listed_checks(audit.options.packs);
  for (const size_t index : indices) {
    audit.forecast.expect(checks.at(index).id, cost_of_audit_check(audit, index));
    if (checks.at(index).try_routes) {
      audit.route_trials.push_back(checks.at(index).try_routes);
    }
  }
}

}  // namespace quantgate
