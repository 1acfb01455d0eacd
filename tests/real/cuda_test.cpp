// The CUDA backend's own code, on the host. scripts/gpu-checks runs it on a GPU.

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>

#include "core/environment.hpp"
#include "core/files.hpp"
#include "tests/support/product.hpp"
#include "tests/support/real_engine.hpp"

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

// scripts/gpu-checks and its kin, with their results in a folder of their own.
class CudaScripts : public testing::Test {
 protected:
  CudaScripts() {
    // They fetch what they lack, for which pip and conda need their settings.
    for (char** entry = environ; *entry != nullptr; ++entry) {
      const std::string text = *entry;
      environment[text.substr(0, text.find('='))] = text.substr(text.find('=') + 1);
    }
    environment["QUANTGATE"] = quantgate_command({}).front();
    environment["OUT"] = folder / "out";
    environment["CUDA_VISIBLE_DEVICES"] = "";
  }

  Finished script(Arguments command) const {
    command.front() = source_path("scripts/" + command.front());
    return Process(command, environment).wait();
  }

  // The folder that a step's archive unpacks to.
  std::string unpacked(const std::string& step) const {
    const Finished tar =
        Process({"/bin/tar", "-C", folder / "", "-xf", folder / ("out/" + step + ".tar.gz")},
                environment)
            .wait();
    EXPECT_EQ(tar.exit_code, 0) << tar.err;
    return folder / (step + "/");
  }

  std::string summary(const std::string& step) const {
    return read_file(folder / ("out/" + step + ".txt"));
  }

  TempFolder folder;
  Environment environment;
};

TEST_F(CudaScripts, OnTheHostEveryRunOfTheFirstStepEndsAsItShould) {
  const Finished run = script({"gpu-checks", "--host"});
  EXPECT_EQ(run.exit_code, 0) << run.out << run.err;
  EXPECT_THAT(run.out, testing::MatchesRegex("(ok [^\n]*\n){6}"));
  EXPECT_THAT(summary("cuda"), HasSubstr("Step cuda: ok"));

  const std::string records = unpacked("cuda");
  const RunRecord record = load_record(records + "cuda.json");
  EXPECT_EQ(record.summary(), "292 checks: 112 pass, 180 skipped");
  EXPECT_EQ(record.target.at("gpu").value, "none, so no GPU code runs");
  EXPECT_EQ(record.target.at("gemm/fp8").value, "scalar (cpu), a stand-in for cuBLAS");
  EXPECT_THAT(read_file(records + "cuda-mismatch.txt"), HasSubstr("V scales are permuted 4x4"));

  const Finished without = script({"gpu-checks"});
  EXPECT_EQ(without.exit_code, 4);
  EXPECT_THAT(without.err, HasSubstr("found no usable GPU"));
}

TEST_F(CudaScripts, AStepStoppedAtItsLimitLeavesItsRecordsAndIsNoSuccess) {
  const Finished run = script({"gpu-checks", "--host", "--limit", "1", "--jobs", "1"});
  EXPECT_EQ(run.exit_code, 3) << run.out << run.err;
  EXPECT_THAT(run.out, testing::MatchesRegex("stopped  cuda [^\n]*\n(not run [^\n]*\n){5}"));
  EXPECT_THAT(summary("cuda"), HasSubstr("Step cuda: incomplete"));
  EXPECT_TRUE(load_record(unpacked("cuda") + "cuda.json").partial());
}

TEST_F(CudaScripts, ARunThatFellBackOnTheCpuOrSkippedAllIsNoSuccess) {
  const Finished run =
      script({"gpu-checks", "--run", "torchao", "--run", "flashinfer-xqa", kernels_python()});
  EXPECT_EQ(run.exit_code, 3) << run.out << run.err;
  EXPECT_THAT(summary("quantizers"), HasSubstr("it saw no GPU, and ran on the CPU"));
  EXPECT_THAT(summary("flashinfer-xqa"), HasSubstr("skipped  flashinfer-xqa"));
  EXPECT_THAT(summary("flashinfer-xqa"), HasSubstr("Step flashinfer-xqa: nothing ran"));
}

TEST_F(CudaScripts, ThePackFitsAndRunsWithTheSystemsLibrariesHidden) {
  const Finished pack = script({"gpu-pack", folder / "pack"});
  ASSERT_EQ(pack.exit_code, 0) << pack.err;
  uintmax_t bytes = 0;
  for (const auto& file : std::filesystem::directory_iterator(folder / "pack")) {
    bytes += file.file_size();
  }
  EXPECT_LT(bytes, 56 << 20);  // of 64, which the working tree shares

  environment["PACK"] = folder / "pack";
  const Finished run = script({"gpu-rehearse", "bare", "--run", "cuda-mismatch", "--run",
                               "cuda-vector", "--run", "vllm-triton-e5m2"});
  EXPECT_EQ(run.exit_code, 3) << run.out << run.err;
  EXPECT_THAT(summary("cuda"), HasSubstr("Step cuda: ok"));
  EXPECT_THAT(summary("vllm-triton"), HasSubstr("has no module torch"));
  EXPECT_THAT(summary("vllm-triton"), HasSubstr("Step vllm-triton: nothing ran"));
}

TEST(Cuda, ItsWriterPairsWithAnotherBackendsReader) {
  const auto pair = [](const std::string& writer) {
    return run_recorded({"probe", "--backend", "emulated", "--writer", "cuda-host", "--kernel",
                         "kv-write=" + writer, "--only", "kv-pair/nvfp4/*"});
  };
  EXPECT_EQ(pair("linear").exit_code, 0);
  const Outcome swizzled = pair("swizzled");
  EXPECT_EQ(swizzled.check("kv-pair/nvfp4/scale-map").evidence.cause, "v-scale-swizzle");
  EXPECT_EQ(swizzled.record.target.at("kv-write/nvfp4").value, "swizzled (cpu)");
}

// The tool that would show the instruction in the machine code is no part of nvcc's package.
TEST(Cuda, TheBlackwellTargetsConvertToFp4InHardware) {
  const TempFolder folder;
  const auto converts = [&](const std::string& target) {
    const Finished run =
        Process({NVCC, "-std=c++20", "-ptx", "-arch=compute_" + target, "-I", source_path(""),
                 source_path("runners/kernels/cuda/launch.cu"), "-o", folder / "out.ptx"},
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
