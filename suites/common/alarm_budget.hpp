#pragma once

#include <cstddef>

// A whole audit fails a healthy server at most once in a hundred. Each test that can do so by
// chance draws on one of these shares. They are fixed, so a check gets the same verdict alone.
namespace quantgate {

inline constexpr double audit_false_alarms = 0.01;

// A p-value under this, and over its test's level, is worth more trials.
inline constexpr double worth_confirming = 0.01;

struct AlarmShare {
  double share;
  size_t checks = 1;  // that split it evenly

  // The p-value under which one of a check's `tests` fails. Each further look is a further test.
  constexpr double level(size_t tests = 1) const {
    return audit_false_alarms * share / static_cast<double>(checks * tests);
  }
};

namespace audit_share {

inline constexpr AlarmShare watch{0.12, 26};  // the breakdowns in a check that has another subject
inline constexpr AlarmShare termination{0.05};
inline constexpr AlarmShare provoked{0.13};
inline constexpr AlarmShare provoked_kinds{0.07};
inline constexpr AlarmShare long_answers{0.02};
inline constexpr AlarmShare replay{0.05};
inline constexpr AlarmShare forks{0.01, 4};  // those that no logprobs measure
inline constexpr AlarmShare needles{0.08, 4};
inline constexpr AlarmShare truncation{0.015};
inline constexpr AlarmShare copy{0.025};
inline constexpr AlarmShare isolation_losses{0.05, 5};
inline constexpr AlarmShare isolation_leaks{0.15, 5};
inline constexpr AlarmShare short_prompts{0.01};
inline constexpr AlarmShare edges{0.01};
inline constexpr AlarmShare speculation{0.01};
inline constexpr AlarmShare soak_breakdowns{0.04};
inline constexpr AlarmShare soak_canaries{0.01};
inline constexpr AlarmShare soak_leaks{0.025};
inline constexpr AlarmShare traffic{0.03, 4};
inline constexpr AlarmShare full_cache_leaks{0.01};
inline constexpr AlarmShare packs{0.08};  // split among all the packs of a run

static_assert(watch.share + termination.share + provoked.share + provoked_kinds.share +
                  long_answers.share + replay.share + forks.share + needles.share +
                  truncation.share + copy.share + isolation_losses.share + isolation_leaks.share +
                  short_prompts.share + edges.share + speculation.share + soak_breakdowns.share +
                  soak_canaries.share + soak_leaks.share + traffic.share + full_cache_leaks.share +
                  packs.share <=
              1);

}  // namespace audit_share
}  // namespace quantgate
