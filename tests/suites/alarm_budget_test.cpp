// The audit's false alarms, on simulated servers. bench/simulated_audits runs many more.

#include <gmock/gmock.h>

#include "suites/all_checks.hpp"
#include "suites/common/ending_counts.hpp"
#include "tests/support/product.hpp"
#include "tests/support/simulated_audit.hpp"

namespace quantgate::test {
namespace {

using enum Verdict;

TEST(AuditBudget, NoHealthyServerFailsAndASoundOnePasses) {
  for (const SimulatedServer& server : healthy_servers()) {
    for (uint64_t seed = 1; seed <= 5; ++seed) {
      for (const auto& [id, judgement] : simulate_audit(server, seed)) {
        EXPECT_LE(judgement.verdict, server.name == "sound" ? pass : inconclusive)
            << server.name << ", seed " << seed << ", " << id << ": " << judgement.summary;
      }
    }
  }
}

TEST(AuditBudget, AServerThatLoopsInMostRepliesFails) {
  for (const char* id : {"loops/provoked", "termination/long-answers", "replay/request",
                         "soak/conversations", "pack/0"}) {
    for (uint64_t seed = 1; seed <= 5; ++seed) {
      const Verdict verdict = simulate_audit({.loops = 0.7}, seed, id).at(id).verdict;
      // These two give way to another check: one to loops/provoked, one when its control fails.
      const bool may_doubt = id[0] == 't' || id[0] == 's';
      EXPECT_GE(verdict, may_doubt ? inconclusive : fail) << id << ", seed " << seed;
    }
  }
}

TEST(AuditBudget, EveryWatchedCheckHasAShare) {
  const auto has_its_own = [](const RunnableCheck& check) {
    return std::ranges::any_of(std::array{"pack/*", "loops/*", "replay/*", "soak/*", "reference/*",
                                          "traffic/*", "termination/long-answers"},
                               [&](const char* glob) { return matches(glob, check.id); });
  };
  const std::vector<RunnableCheck> checks = audit_checks();
  EXPECT_LE(checks.size() - std::ranges::count_if(checks, has_its_own), audit_share::watch.checks);
}

TEST(AuditBudget, ARateOverItsLimitIsNoPassAndFailsOnlyAtItsLevel) {
  for (const double rate : {0.01, 0.1, 0.3}) {
    const RateLimit limit{rate, 1e-4};
    for (size_t trials = 1; trials <= 60; ++trials) {
      for (size_t hits = 1; hits <= trials; ++hits) {
        const Verdict verdict = verdict_on_rate({hits, trials}, limit);
        EXPECT_EQ(verdict == pass, 100 * hits <= std::lround(100 * rate) * trials);
        EXPECT_EQ(verdict == fail, binomial_upper_tail({hits, trials}, rate) < limit.level);
      }
    }
  }
}

}  // namespace
}  // namespace quantgate::test
