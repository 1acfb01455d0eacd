// Checkpoints of a real model, as compressed-tensors and ModelOpt write them.

#include <gmock/gmock.h>

#include "core/environment.hpp"
#include "tests/support/product.hpp"
#include "tests/support/real_engine.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

TEST(RealCheckpoints, AreSoundAndAtTheirFormatsFloorsUnlessFusedScalesDiffer) {
  const TempFolder folder;
  const Finished made =
      Process({kernels_python(), "-B", source_path("tests/support/make_checkpoints.py"),
               original_model(), folder / ""},
              {{"HOME", folder / ""},
               {"PATH", environment_variable("PATH")},
               {"CUDA_VISIBLE_DEVICES", ""}})
          .wait();
  ASSERT_EQ(made.exit_code, 0) << made.err;
  const auto check = [&](const std::string& name, const std::string& kv_dtype) {
    return run_recorded(
        {"checkpoint", folder / name, "--against", folder / "original", "--kv-dtype", kv_dtype});
  };

  for (const auto& [name, floor] : std::map<std::string, double>{{"nvfp4", 0.094},
                                                                 {"modelopt-nvfp4", 0.094},
                                                                 {"mxfp4", 0.116},
                                                                 {"fp8-channel", 0.0265},
                                                                 {"fp8-block", 0.0265},
                                                                 {"modelopt-fp8", 0.0265}}) {
    const Outcome run = check(name, "auto");
    EXPECT_EQ(run.exit_code, 0) << run.out << run.err;
    EXPECT_EQ(run.check("checkpoint/shapes").summary,
              "21 matrices fit the config's sizes, and 21 their scales");
    const Json::Array tensors =
        run.check("checkpoint/rel-l2").evidence.details.at("tensors").items();
    EXPECT_EQ(tensors.size(), 21) << name;
    for (const Json& tensor : tensors) {
      EXPECT_NEAR(tensor.at("rel_l2").number(), floor, 0.06 * floor) << name << tensor;
      EXPECT_NEAR(tensor.at("format_floor").number(), floor, 0.06 * floor) << name << tensor;
    }
  }

  EXPECT_EQ(check("nvfp4", "nvfp4").check("checkpoint/kv-scales").verdict, Verdict::pass);
  const Outcome unshared = check("nvfp4-unshared", "fp8");
  EXPECT_EQ(unshared.record.summary(), "8 checks: 2 fail, 4 pass, 2 skipped");
  EXPECT_EQ(unshared.check("checkpoint/fused-scales").metrics.at("faults"), 6);
  EXPECT_THAT(unshared.check("checkpoint/kv-scales").summary,
              HasSubstr("has no k_scale or v_scale"));
}

TEST(RealCheckpoints, ADownloadHasItsRevision) {
  const Outcome run = run_recorded({"checkpoint", original_model()});
  EXPECT_THAT(run.record.target.at("revision").value, testing::MatchesRegex("[0-9a-f]{40}"));
  EXPECT_EQ(run.check("checkpoint/shapes").metrics.at("examined"), 210);
  EXPECT_EQ(run.check("checkpoint/scales").summary, "the folder holds no scales");
}

}  // namespace
}  // namespace quantgate::test
