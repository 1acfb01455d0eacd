// resampled_alarms DRAWS RECORD... tells how often reference/server would fail each healthy run,
// with its blocks of tokens drawn anew.

#include <fmt/core.h>

#include <cstdlib>

#include "core/record.hpp"
#include "suites/reference_model/first_look.hpp"

int main(int argc, char** argv) try {
  using namespace quantgate;
  using namespace reference_model;
  for (int i = 2; i < argc; ++i) {
    const RunRecord record = load_record(argv[i]);
    const CheckResults results(record.observations, "reference/server");
    const Plan plan(results.at(plan_name));
    const size_t draws = std::strtoul(argv[1], nullptr, 10);
    size_t failed = 0;
    size_t left_open = 0;
    for (size_t seed = 1; seed <= draws; ++seed) {
      Sample sample(results);
      Random random(seed, "resample");
      sample.resample(random);
      Wanted wanted(sample);
      const std::optional<FirstLook> look = FirstLook::take(sample, plan, wanted);
      if (look && look->shows_a_fault()) {
        ++failed;
      } else if (!look || !look->left_open().empty()) {
        ++left_open;
      }
    }
    fmt::print("{}: of {}, {} fail and {} want more tokens\n", argv[i], draws, failed, left_open);
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 2;
}
