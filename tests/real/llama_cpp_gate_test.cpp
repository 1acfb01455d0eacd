#include <gmock/gmock.h>

#include "tests/support/product.hpp"
#include "tests/support/real_engine.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

Outcome run_example(const std::string& name) {
  const TempFolder runs;
  return run_recorded({"gate", source_path("examples/" + name), "--runs", runs / ""},
                      {{"PATH", engine_folder() + "/bin:/usr/bin:/bin"},
                       {"MODEL", served_model()},
                       {"PYTHON", kernels_python()},
                       {"CACHE_SHIM", CACHE_SHIM}});
}

TEST(RealGate, PassesAnEightBitCache) {
  const Outcome run = run_example("llama.cpp.toml");
  EXPECT_EQ(run.record.verdict(), Verdict::pass) << run.out << run.err;
  const Judgement& arm = run.check("arm/q8_0");
  EXPECT_GT(arm.metrics.at("kl"), 0.001);
  EXPECT_NEAR(arm.metrics.at("ratio"), 1, 0.2);
  EXPECT_THAT(arm.reach, HasSubstr("answers of up to 512, with load and with a cache hit"));
}

TEST(RealGate, NamesTheMildSwizzleInOneBoot) {
  const Outcome run = run_example("swizzle.toml");
  EXPECT_EQ(run.record.summary(), "2 checks: 1 fail, 1 measured") << run.out << run.err;
  const Judgement& arm = run.check("arm/nvfp4");
  EXPECT_EQ(arm.evidence.cause, "v-scale-swizzle") << arm.summary;
  // A quarter of the depth that has only one of the faulty layers may be missed.
  EXPECT_THAT(arm.summary, testing::ContainsRegex("in layers ((3|7|11|15|19|23|27)[,:] ){4,}that"));
  EXPECT_THAT(run.out, HasSubstr("Arms: the only arm fails"));
  EXPECT_LE(arm.metrics.at("generated_tokens"), 1500);
}

}  // namespace
}  // namespace quantgate::test
