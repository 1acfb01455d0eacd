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
                       {"CACHE_SHIM", CACHE_SHIM}});
}

TEST(RealGate, PassesAnEightBitCache) {
  const Outcome run = run_example("llama.cpp.toml");
  EXPECT_EQ(run.record.verdict(), Verdict::pass) << run.out << run.err;
  const Judgement& arm = run.check("arm/q8_0");
  EXPECT_GT(arm.metrics.at("kl"), 0.001);
  EXPECT_GT(arm.metrics.at("decoded"), 0.8);
  EXPECT_THAT(arm.reach, HasSubstr("alone and under load; cold and cached"));
}

TEST(RealGate, CatchesTheMildSwizzle) {
  const Outcome run = run_example("swizzle.toml");
  EXPECT_EQ(run.record.summary(), "4 checks: 1 fail, 3 measured") << run.out << run.err;
  const Judgement& arm = run.check("arm/nvfp4");
  EXPECT_THAT(arm.summary, HasSubstr("V-scale swizzle"));
  EXPECT_LE(arm.metrics.at("generated_tokens"), 5000);
}

}  // namespace
}  // namespace quantgate::test
