#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/check.hpp"
#include "suites/common/audit_client.hpp"

// Every check of `quantgate audit`, in running order. needle_copy() gives the check needle/copy,
// and is in checks/needle/copy.cpp. Variations of one check share a file.
// clang-format off
#define QUANTGATE_AUDIT_CHECKS(X) \
  X(termination_short_answers) \
  X(traffic_pairs) \
  X(traffic_sweeps) \
  X(determinism_greedy_seed) \
  X(determinism_load_cache_stream) \
  X(needle_recall) \
  X(needle_truncation) \
  X(needle_copy) \
  X(isolation_checks) \
  X(boundaries_short_prompts) \
  X(boundaries_edges) \
  X(loops_provoked) \
  X(termination_long_answers) \
  X(replay_request) \
  X(speculation_acceptance) \
  X(speed_checks) \
  X(drift_baseline) \
  X(reference_server) \
  X(reference_checkpoint) \
  X(reference_split) \
  X(pack_checks) \
  X(soak_conversations) \
  X(traffic_full_cache) \
  X(gpu_checks) \
  X(server_preemptions)
// clang-format on

namespace quantgate {

// One check of `quantgate audit`, as its own file states it. all_checks.cpp adds what all share.
struct AuditCheck {
  std::string id;
  std::string description;
  std::function<void(AuditClient&)> observe;
  std::function<Judgement(const CheckResults&)> judge;
  std::function<Cost(const Audit&)> cost;

  // Optional. Tries the routes that `observe` will rely on, in the run's first seconds.
  std::function<void(AuditClient&)> try_routes;

  Profile from_profile = Profile::quick;
  bool (*is_wanted)(const Audit&) = nullptr;  // for one that needs a flag or a GPU
  bool counts_loops_itself = false;

  // As in Check. A record has the second plus the changes to what all the judges share.
  int64_t revision = 1;
  int64_t judge_revision = 1;

  bool is_pack = false;
  const char* shared_replies = nullptr;  // the name of those that it reads beside its own
};

// Its judging half, with what all checks share.
Check check_of(const AuditCheck& check);

#define QUANTGATE_DECLARE(name) std::vector<AuditCheck> name();
QUANTGATE_AUDIT_CHECKS(QUANTGATE_DECLARE)
#undef QUANTGATE_DECLARE

}  // namespace quantgate
