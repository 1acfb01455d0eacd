// simulated_audits [COUNT [SERVER [CHECKS [LOOP_RATE]]]] tells how often whole audits of each
// healthy server end in each verdict, and which checks did not pass. SERVER and CHECKS are globs.

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "core/check.hpp"
#include "core/statistics.hpp"
#include "tests/support/simulated_audit.hpp"

namespace quantgate::test {
namespace {

void print_rates(const SimulatedServer& server, size_t audits, const std::string& checks) {
  std::map<Verdict, size_t> counts;
  std::map<std::string, std::map<Verdict, size_t>> by_check;
  for (size_t seed = 1; seed <= audits; ++seed) {
    Verdict worst = Verdict::pass;
    for (const auto& [id, judgement] : simulate_audit(server, seed, checks)) {
      worst = std::max(worst, judgement.verdict);
      if (judgement.verdict > Verdict::pass && by_check[id][judgement.verdict]++ == 0) {
        fmt::print(stderr, "seed {}, {} {}: {}\n", seed, id, name_of(judgement.verdict),
                   judgement.summary);
      }
    }
    ++counts[worst];
  }
  const Interval interval = rate_interval({counts[Verdict::fail], audits});
  fmt::print("{}: {} pass, {} inconclusive, {} fail (95% interval {:.2f}% to {:.2f}%)\n",
             server.name, counts[Verdict::pass], counts[Verdict::inconclusive],
             counts[Verdict::fail], 100 * interval.low, 100 * interval.high);
  for (auto& [id, verdicts] : by_check) {
    fmt::print("  {:<28}{:>6} inconclusive{:>6} fail\n", id, verdicts[Verdict::inconclusive],
               verdicts[Verdict::fail]);
  }
}

}  // namespace
}  // namespace quantgate::test

int main(int argc, char** argv) {
  using namespace quantgate;
  for (test::SimulatedServer server : test::healthy_servers()) {
    server.loops = argc > 4 ? std::strtod(argv[4], nullptr) : server.loops;
    if (matches(argc > 2 ? argv[2] : "*", server.name)) {
      test::print_rates(server, argc > 1 ? std::strtoul(argv[1], nullptr, 10) : 500,
                        argc > 3 ? argv[3] : "*");
    }
  }
}
