#include <gmock/gmock.h>

#include "gate/regrade.hpp"
#include "tests/support/probing.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

TEST(SelfTest, CatchesAndNamesEveryPlantedFault) {
  const Outcome run = run_recorded({"probe", "--self-test"});
  EXPECT_EQ(run.exit_code, 0) << run.out;
  ASSERT_EQ(run.record.checks.size(), planted_faults().size());
  ASSERT_GE(planted_faults().size(), 30U);
  for (const CheckRow& row : run.record.checks) {
    EXPECT_EQ(row.judgement.metrics.at("named"), 1) << row.id << ": " << row.judgement.summary;
  }

  for (const char* id :
       {"self-test/scale-swizzle", "self-test/read-unswizzled", "self-test/pair-swizzle"}) {
    EXPECT_NEAR(run.check(id).metrics.at("rel_l2"), 0.33, 0.015) << id;
    EXPECT_NEAR(run.check(id).metrics.at("rel_l2_once_undone"), 0.095, 0.001) << id;
  }
  for (const auto& [fault, says] : std::map<std::string, std::string>{
           {"draft-mask-missing", "row 0 of 4 sees 3 future tokens"},
           {"window-plus-one", "the window is W+1"},
           {"context-cut", "does not see keys 65536 to 131071"},
           {"one-key-lost", "does not see key 70000 "},
           {"read-scale-stride", "K scales are shifted"},
           {"read-row-order", "stored token by token (NHD) and read head by head (HND)"},
           {"tiles-as-row-major",
            "stored in 128x4 order and read in row-major order, nothing lost"},
           {"14-bit-accumulator", "sums keep only 14 bits"},
           {"e4m3-for-e5m2", "E4M3 is stored where E5M2 was asked for"},
           {"bias-read-as-bf16", "FP32 bytes are read as BF16"},
           {"expert-scale-offset", "later experts' scales"}}) {
    EXPECT_THAT(run.check("self-test/" + fault).summary, HasSubstr(says));
  }
  EXPECT_THAT(run.out, testing::ContainsRegex("\n  pair-swizzle +[. ]+N N v-scale-swizzle\n"));
  expect_eighty_columns(run.out);
}

TEST(SelfTest, FailsOnAMissedFaultAndOnAFalseAlarmAndCountsAWrongName) {
  const RunRecord run =
      run_recorded({"probe", "--self-test", "--only", "self-test/gemm-scale-dropped"}).record;
  const std::string faulty = "self-test/gemm-scale-dropped";
  const std::string twin = "healthy/plain/gemm/nvfp4";
  const auto judged_with = [&](const std::string& key, const Json& results) {
    RunRecord changed = run;
    changed.observations.by_key.at(key) = results;
    return regrade(changed).checks.at(0).judgement;
  };
  const Judgement missed = judged_with(faulty, run.observations.at(twin));
  EXPECT_EQ(missed.verdict, Verdict::fail);
  EXPECT_EQ(missed.metrics.at("caught"), 0);
  const Judgement alarm = judged_with(twin, run.observations.at(faulty));
  EXPECT_EQ(alarm.verdict, Verdict::fail);
  EXPECT_THAT(alarm.summary, HasSubstr("false alarm"));

  Json::Array reversed = run.observations.at(faulty).items();
  std::ranges::reverse(reversed);
  const Judgement misnamed = judged_with(faulty, reversed);
  EXPECT_EQ(misnamed.verdict, Verdict::pass);
  EXPECT_EQ(misnamed.metrics.at("named"), 0);
}

TEST(SelfTest, NoProbeCanSeeWhichFaultWasPlanted) {
  const Outcome run = run_recorded(
      {"probe", "--backend", "emulated", "--plant", "window-plus-one", "--only", "*/bf16/mask"});
  EXPECT_THAT(Json(run.record.observations.by_key).dump(), testing::Not(HasSubstr("plus-one")));
  EXPECT_THAT(run.out, HasSubstr("........+############\n"));
}

class HealthyEmulation : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(Each, HealthyEmulation, testing::Values("plain", "reciprocal", "backward"),
                         [](const auto& test) { return test.param; });

TEST_P(HealthyEmulation, PassesEveryProbeOfEveryFormatThatItHas) {
  const Probed probed = probe(*emulated(GetParam()), "*", 7);
  for (const auto& [id, judgement] : probed.by_id) {
    const bool lacks = matches("*/q?_0/*", id) || matches("*/f16/*", id);
    EXPECT_EQ(judgement.verdict, lacks ? Verdict::skipped : Verdict::pass)
        << id << ": " << judgement.summary;
  }
}

}  // namespace
}  // namespace quantgate::test
