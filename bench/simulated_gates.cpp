// simulated_gates [COUNT [TRUE_RATIO]] tells how often whole gates end in each verdict.
// simulated_gates COUNT drift|outcomes tells how often each check fails a healthy candidate, and
// how often it is inconclusive.

#include <fmt/core.h>

#include <cstdlib>
#include <map>

#include "core/statistics.hpp"
#include "tests/support/simulated_drift.hpp"
#include "tests/support/simulated_gate.hpp"

namespace {

using namespace quantgate;

void count_gates(size_t gates, double true_ratio) {
  std::map<Verdict, size_t> counts = {{Verdict::pass, 0}, {Verdict::fail, 0}};
  for (size_t seed = 1; seed <= gates; ++seed) {
    ++counts[test::simulate_gate(seed, true_ratio)];
  }
  for (const auto& [verdict, count] : counts) {
    const Interval interval = rate_interval({count, gates});
    fmt::print("{}: {} of {} (95% interval {:.2f}% to {:.2f}%)\n", name_of(verdict), count, gates,
               100 * interval.low, 100 * interval.high);
  }
}

void count_alarms(size_t runs, bool of_drift) {
  std::map<std::string, size_t> runs_with;
  std::map<std::string, std::map<std::string, std::map<Verdict, size_t>>> counts;
  for (size_t seed = 1; seed <= runs; ++seed) {
    const test::DriftScene scene = test::DriftScene::draw(seed);
    std::vector<std::string> traits = of_drift ? scene.traits() : std::vector<std::string>();
    traits.emplace_back("all");
    const std::map<std::string, Verdict> verdicts =
        of_drift ? test::simulate_drift(scene, seed) : test::simulate_outcomes(seed);
    for (const std::string& trait : traits) {
      ++runs_with[trait];
      for (const auto& [id, verdict] : verdicts) {
        ++counts[trait][id][verdict];
      }
    }
  }
  fmt::print("{:<30}{:>7}", "fail/inconclusive", "runs");
  for (const auto& [id, verdicts] : counts["all"]) {
    fmt::print("{:>19}", id.substr(id.find('/') + 1));
  }
  for (auto& [trait, checks] : counts) {
    fmt::print("\n{:<30}{:>7}", trait, runs_with[trait]);
    for (auto& [id, verdicts] : checks) {
      fmt::print("{:>19}", fmt::format("{}/{}", verdicts[Verdict::fail] + verdicts[Verdict::error],
                                       verdicts[Verdict::inconclusive]));
    }
  }
  fmt::print("\n");
}

}  // namespace

int main(int argc, char** argv) {
  const size_t count = argc > 1 ? std::strtoul(argv[1], nullptr, 10) : 2000;
  const std::string what = argc > 2 ? argv[2] : "1";
  if (what == "drift" || what == "outcomes") {
    count_alarms(count, what == "drift");
  } else {
    count_gates(count, std::strtod(what.c_str(), nullptr));
  }
}
