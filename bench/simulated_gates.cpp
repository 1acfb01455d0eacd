// simulated_gates [COUNT [TRUE_RATIO]] tells how often whole gates end in each verdict.

#include <fmt/core.h>

#include <cstdlib>
#include <map>

#include "core/statistics.hpp"
#include "tests/support/simulated_gate.hpp"

int main(int argc, char** argv) {
  using namespace quantgate;
  const size_t gates = argc > 1 ? std::strtoul(argv[1], nullptr, 10) : 2000;
  const double true_ratio = argc > 2 ? std::strtod(argv[2], nullptr) : 1;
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
