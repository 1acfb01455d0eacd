#include <gmock/gmock.h>

#include "tests/support/auditing.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using enum Verdict;

TEST(Speed, IsMeasuredAfterThreeWarmRuns) {
  const Outcome run =
      expect_verdict("speed/single", measured, "prompt tokens, prefill", {}, {paced()});
  EXPECT_EQ(run.record.observations.under("speed/single/warm").size(), 3U);
  EXPECT_EQ(run.record.observations.under("speed/single/measured").size(), 5U);
  EXPECT_GE(run.check("speed/single").metrics.at("ttft_seconds"), 0.015);
}

TEST(Speed, AnArmPastTheSlotsIsLabelledQueued) {
  const Outcome run = expect_verdict("speed/sweep", measured, "from 4 on, requests were queued", {},
                                     {paced({.slots = 2}), {"--concurrency", "4"}});
  EXPECT_THAT(run.out, HasSubstr("queued: 2 at once"));
}

}  // namespace
}  // namespace quantgate::test
