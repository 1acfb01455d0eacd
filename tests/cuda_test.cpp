// The CUDA backend's own code, on the host. scripts/gpu-checks runs it on a GPU.

#include <gmock/gmock.h>

#include <filesystem>

#include "core/environment.hpp"
#include "core/files.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

const Environment no_gpu = {{"CUDA_VISIBLE_DEVICES", ""}};

TEST(Cuda, WithNoGpuIsExit4AndNeverFallsBack) {
  const Outcome run = run_recorded({"probe", "--backend", "cuda"}, no_gpu);
  EXPECT_EQ(run.exit_code, 4);
  EXPECT_EQ(run.out, "");
  EXPECT_THAT(run.err, testing::StartsWith("error: found no usable GPU"));
  EXPECT_TRUE(run.record.observations.by_key.empty());
}

TEST(Cuda, ABuildWithoutItSaysHowToGetIt) {
  const TempFolder folder;
  std::filesystem::copy_file(quantgate_command({}).front(), folder / "quantgate");
  const Finished run =
      Process({folder / "quantgate", "probe", "--backend", "cuda", "--out", folder / "run.json"},
              {})
          .wait();
  EXPECT_EQ(run.exit_code, 4);
  EXPECT_THAT(run.err, HasSubstr("put CUDA 13's nvcc on PATH"));
}

TEST(Cuda, OnTheHostEveryRunOfTheGpuScriptEndsAsItShould) {
  const TempFolder folder;
  Environment environment = {{"QUANTGATE", quantgate_command({}).front()},
                             {"OUT", folder / ""},
                             {"HOME", folder / ""},
                             {"PATH", environment_variable("PATH")}};
  const std::string script = source_path("scripts/gpu-checks");
  const Finished run = Process({script, "--host"}, environment).wait();
  EXPECT_EQ(run.exit_code, 0) << run.out << run.err;
  EXPECT_THAT(run.out, testing::MatchesRegex("(ok [^\n]*\n){6}"));

  const RunRecord record = load_record(folder / "cuda.json");
  EXPECT_EQ(record.summary(), "279 checks: 112 pass, 167 skipped");
  EXPECT_EQ(record.target.at("gpu").value, "none, so no GPU code runs");
  EXPECT_EQ(record.target.at("gemm/fp8").value, "scalar (cpu), a stand-in for cuBLAS");
  EXPECT_THAT(read_file(folder / "cuda-mismatch.txt"), HasSubstr("V scales are permuted 4x4"));

  environment.insert(no_gpu.begin(), no_gpu.end());
  const Finished without = Process({script}, environment).wait();
  EXPECT_EQ(without.exit_code, 4);
  EXPECT_THAT(without.err, HasSubstr("found no usable GPU"));
}

TEST(Cuda, ItsWriterPairsWithAnotherBackendsReader) {
  const auto pair = [](const std::string& writer) {
    return run_recorded({"probe", "--backend", "emulated", "--writer", "cuda-host", "--kernel",
                         "kv-write=" + writer, "--only", "kv-pair/nvfp4/*"});
  };
  EXPECT_EQ(pair("linear").exit_code, 0);
  const Outcome swizzled = pair("swizzled");
  EXPECT_EQ(swizzled.check("kv-pair/nvfp4/scale-map").evidence.at("cause"),
            Json("v-scale-swizzle"));
  EXPECT_EQ(swizzled.record.target.at("kv-write/nvfp4").value, "swizzled (cpu)");
}

// The tool that would show the instruction in the machine code is no part of nvcc's package.
TEST(Cuda, TheBlackwellTargetsConvertToFp4InHardware) {
  const TempFolder folder;
  const auto converts = [&](const std::string& target) {
    const Finished run =
        Process({NVCC, "-std=c++20", "-ptx", "-arch=compute_" + target, "-I", source_path(""),
                 source_path("runners/cuda/launch.cu"), "-o", folder / "out.ptx"},
                {{"PATH", environment_variable("PATH")}})
            .wait();
    EXPECT_EQ(run.exit_code, 0) << run.err;
    return read_file(folder / "out.ptx").find("cvt.rn.satfinite.e2m1x2.f32") != std::string::npos;
  };
  std::istringstream targets(CUDA_TARGETS);
  size_t in_hardware = 0;
  for (std::string target; targets >> target;) {
    in_hardware += std::stoi(target) >= 100 && converts(target) ? 1 : 0;
  }
  EXPECT_EQ(in_hardware, 4);
  EXPECT_FALSE(converts("120"));
}

}  // namespace
}  // namespace quantgate::test
