// The Python adapters, on the versions that scripts/requirements-kernels.txt pins, with no GPU.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <filesystem>

#include "core/environment.hpp"
#include "core/files.hpp"
#include "core/text.hpp"
#include "runners/kernels/adapter/saved_cases.hpp"
#include "tests/support/product.hpp"
#include "tests/support/real_engine.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

Environment no_gpu() {
  return {{"CUDA_VISIBLE_DEVICES", ""}, {"PATH", environment_variable("PATH")}};
}

Outcome probe(Arguments arguments, const Arguments& globs,
              const Environment& environment = no_gpu()) {
  arguments.insert(arguments.begin(), "probe");
  for (const std::string& glob : globs) {
    arguments.insert(arguments.end(), {"--only", glob});
  }
  return run_recorded(arguments, environment);
}

Outcome probe_library(const std::string& backend, const Arguments& globs, Arguments flags = {}) {
  flags.insert(flags.end(), {"--backend", backend, "--python", kernels_python()});
  return probe(flags, globs);
}

// An adapter that has run some Python of the test's own first.
std::string patched(const std::string& adapter, const std::string& patch) {
  const std::string program = fmt::format(
      "import os, subprocess, sys, time\nsys.path[0] = sys.argv[1]\nos.environ['TRITON_INTERPRET'] "
      "= '1'\n"
      "{}\nfrom quantgate_adapters import server\nserver.serve('{}')",
      patch, adapter);
  return fmt::format("exec:{} -B -c {} {}", kernels_python(), shell_quote(program),
                     shell_quote(source_path("adapters")));
}

TEST(Vllm, TheTritonWriterIsRightForE4m3AndStoresItWhenAskedForE5m2) {
  const Outcome run =
      probe_library("vllm", {"kv-write/fp8/*", "*/fp8-e5m2/codes", "kv-write/nvfp4/codes"});
  EXPECT_EQ(run.record.summary(), "9 checks: 2 fail, 6 pass, 1 skipped") << run.out << run.err;
  const Judgement& codes = run.check("kv-write/fp8-e5m2/codes");
  EXPECT_THAT(codes.summary, HasSubstr("E4M3 is stored where E5M2 was asked for"));
  EXPECT_EQ(codes.evidence.cause, "element-type");
  EXPECT_EQ(run.check("attention/fp8-e5m2/codes").summary, "E5M2 bytes are read as E4M3");
  EXPECT_EQ(run.check("kv-write/nvfp4/codes").summary, "it needs a GPU");
  EXPECT_THAT(run.record.observations.at("kv-write/fp8/slots").at("cases").dump(),
              HasSubstr("4 GiB into the pool"));
  EXPECT_EQ(run.record.target.at("vllm").value, "0.35.0");
  EXPECT_EQ(run.record.target.at("kv-write/fp8,fp8-e5m2,bf16").value,
            "triton (interpreter), triton_reshape_and_cache_flash");
}

TEST(Vllm, PagedAttentionPasses) {
  const Outcome run = probe_library("vllm", {"attention/fp8/*", "kv-pair/fp8/*", "kv-pair/bf16/*"});
  EXPECT_EQ(run.record.summary(), "16 checks: 15 pass, 1 skipped") << run.out << run.err;
}

TEST(Vllm, Fp8QueriesPassOnlyWithinTheBoundOfFp8AndAFaultStillShows) {
  const Outcome run = probe_library("vllm", {"attention/fp8/soft-cap", "attention/fp8/sinks"},
                                    {"--kernel", "triton-fp8-queries", "--plant", "sinks-dropped"});
  const Judgement& healthy = run.check("attention/fp8/soft-cap");
  EXPECT_EQ(healthy.verdict, Verdict::pass) << run.out << run.err;
  EXPECT_GT(healthy.metrics.at("rel_l2"), 0.01);
  EXPECT_THAT(healthy.bounds.at("rel_l2").source, HasSubstr("E4M3"));
  EXPECT_EQ(run.check("attention/fp8/sinks").evidence.cause, "sinks");
}

TEST(Vllm, TheQuantizerGemmsRouterAndFusedMoePass) {
  const Outcome run = probe_library("vllm", {"*/fp8-block/*", "gemm/fp8/*", "moe/bf16/accuracy"});
  EXPECT_EQ(run.record.summary(), "20 checks: 19 pass, 1 skipped") << run.out << run.err;
}

TEST(Vllm, ItsGatedDeltaRuleLatentAttentionAndGroupedGemmAgreeWithTheReference) {
  const Outcome run = probe_library("vllm", {"delta/*", "mla/*", "grouped-gemm/bf16/*"});
  EXPECT_EQ(run.record.summary(), "5 checks: 5 pass") << run.out << run.err;
  EXPECT_EQ(run.check("delta/bf16/state").metrics.at("cases"), 4);
}

// Its sources, with what they import from the CPU build's environment.
TEST(Vllm, TheOldestVersionsTritonKernelsPassOnItsOwnCacheLayout) {
  const std::string patch = fmt::format(R"(import glob
sys.path.insert(0, "{0}/engine-sources/vllm-0.25.1")
sys.path += glob.glob("{0}/vllm/lib/*/site-packages")
sys.modules["torchvision"] = None
import vllm
assert vllm.__version__ == "0.25.1")",
                                        cache_folder());
  const Outcome run = probe({"--backend", patched("vllm", patch)},
                            {"kv-pair/fp8/accuracy", "gemm/fp8/codes", "moe/bf16/activation"});
  EXPECT_EQ(run.record.summary(), "3 checks: 3 pass") << run.out << run.err;
}

TEST(Vllm, TheInterpreterAsReleasedIsAFaultThatTheProbesCatch) {
  const Outcome run = probe(
      {"--backend",
       patched("vllm",
               "from quantgate_adapters import interpreter\ninterpreter.repair = lambda: None")},
      {"kv-write/fp8/codes"});
  EXPECT_EQ(run.exit_code, 1) << run.err;
  EXPECT_GT(run.check("kv-write/fp8/codes").metrics.at("groups_over_bound"), 0);
}

TEST(FlashInfer, ItsSwizzledCacheHandedToALinearReaderIsNamed) {
  const Outcome run =
      probe({"--backend", "cuda-host", "--writer", "flashinfer", "--python", kernels_python()},
            {"kv-*/nvfp4/*"});
  EXPECT_EQ(run.record.summary(), "10 checks: 2 fail, 7 pass, 1 skipped") << run.out << run.err;
  const Judgement& map = run.check("kv-pair/nvfp4/scale-map");
  EXPECT_EQ(map.evidence.details.at("map"), Json("v-scale-swizzle"));
  EXPECT_NEAR(map.metrics.at("rel_l2"), 0.33, 0.015);
  EXPECT_NEAR(map.metrics.at("rel_l2_once_undone"), 0.095, 0.001);
}

TEST(FlashInfer, TheSameCacheHandedToASwizzledReaderPasses) {
  const Outcome run = probe({"--backend", "cuda-host", "--kernel", "swizzled", "--writer",
                             "flashinfer", "--python", kernels_python()},
                            {"kv-pair/nvfp4/*"});
  EXPECT_EQ(run.record.summary(), "2 checks: 2 pass") << run.out << run.err;
}

TEST(Quantizers, CompressedTensorsAndModelOptPass) {
  for (const char* backend : {"compressed-tensors", "modelopt"}) {
    const Outcome run = probe_library(backend, {"quantize/*"});
    EXPECT_EQ(run.record.summary(), "16 checks: 16 pass") << run.out << run.err;
  }
}

// Like `docker exec -i`: a command, with none of our files or variables on its far side.
TEST(Quantizers, TorchaoRunsThroughACommandAndStoresARowOfZerosAsNan) {
  const Outcome run =
      probe({"--backend", "torchao", "--python", "cd / && env -i " + kernels_python() + " -I"},
            {"quantize/*"});
  EXPECT_EQ(run.record.summary(), "16 checks: 1 fail, 15 pass") << run.out << run.err;
  EXPECT_EQ(run.check("quantize/fp8/accuracy").evidence.cause, "zero-groups");
}

TEST(Python, AnEnvironmentWithoutTheLibraryIsExit4WithTheFix) {
  const Finished run =
      run_quantgate({"probe", "--backend", "vllm", "--python", kernels_python() + " -S"});
  EXPECT_EQ(run.exit_code, 4);
  EXPECT_THAT(run.err, HasSubstr("has no module torch; install it, or give --python"));
}

TEST(Python, AGpuThatPyTorchDoesNotSeeIsExit4AndNoRunOnTheCpu) {
  const std::string patch = R"(
del os.environ["TRITON_INTERPRET"]
os.environ["CUDA_VISIBLE_DEVICES"] = "99"
from quantgate_adapters import adapter
adapter.NVIDIA_DRIVER = adapter.Path("/"))";
  const Outcome run = probe({"--backend", patched("vllm", patch)}, {"kv-write/fp8/codes"});
  EXPECT_EQ(run.exit_code, 4);
  EXPECT_THAT(run.err, HasSubstr("PyTorch sees no GPU"));
}

TEST(Python, CompilingIsNoHangAndAChangedSignatureIsNoFault) {
  const TempFolder folder;
  std::filesystem::create_symlink("/bin/sleep", folder / "ninja");
  const std::string patch = fmt::format(R"(
from quantgate_adapters import torchao_adapter as ao
ao.to_nvfp4 = lambda request, real=ao.to_nvfp4: (subprocess.run(["{}", "5"]), real(request))[1]
def to_mx(*_):
    raise ValueError("too many values to unpack")
ao.to_mx = to_mx
def to_fp8(granularity, request):
    time.sleep(60)
ao.to_fp8 = to_fp8)",
                                        folder / "ninja");
  const Outcome run = probe({"--backend", patched("torchao", patch), "--timeout", "3"},
                            {"quantize/nvfp4/codes", "quantize/mxfp4/codes", "quantize/fp8/codes"});
  EXPECT_EQ(run.check("quantize/nvfp4/codes").verdict, Verdict::pass) << run.out << run.err;
  const Judgement& changed = run.check("quantize/mxfp4/codes");
  EXPECT_EQ(changed.verdict, Verdict::error);
  EXPECT_THAT(changed.summary, HasSubstr("the adapter does not fit this version"));
  const Json hung = to_json(run.check("quantize/fp8/codes").evidence);
  EXPECT_EQ(hung["cause"], Json("hang"));
  EXPECT_THAT(hung["stderr"].text_or(""), HasSubstr("in to_fp8"));
}

TEST(Python, TheExampleIsShortAndPasses) {
  const std::string example = read_file(source_path("adapters/example.py"));
  EXPECT_LT(std::ranges::count(example, '\n'), 80);
  const Outcome run = probe({"--backend", "exec:" + kernels_python() + " " +
                                              shell_quote(source_path("adapters/example.py"))},
                            {"*/fp8/*"});
  EXPECT_EQ(run.record.summary(), "36 checks: 11 pass, 25 skipped") << run.out << run.err;
}

struct PretendGpu {
  std::string name;
  std::string adapter;
  int sm;
  Arguments flags;
  std::map<std::string, std::string> serves_with;
  std::vector<std::string> reaches;
  std::string release;  // in place of the installed one
};

class GpuOnlyCalls : public testing::TestWithParam<PretendGpu> {};
INSTANTIATE_TEST_SUITE_P(
    Each, GpuOnlyCalls,
    testing::Values(
        PretendGpu{"VllmOnSm90",
                   "vllm",
                   90,
                   {"--kernel", "static", "--only", "moe/bf16/routing"},
                   {{"kv-write/nvfp4", "flashinfer"}, {"attention/fp8,bf16", "flash-attn"}},
                   {"_vllm_fa3_C::fwd", "batch_prefill.paged_run", "_C::static_scaled_fp8_quant",
                    "_moe_C::grouped_topk", "_moe_C::topk_sigmoid", "triton fused_moe_kernel"}},
        PretendGpu{
            "VllmOnSm100",
            "vllm",
            100,
            {},
            {{"kv-write/nvfp4,fp8,fp8-e5m2,bf16", "native"},
             {"attention/nvfp4,fp8,bf16", "flashinfer (gpu), trtllm"}},
            {"_C_cache_ops::reshape_and_cache_flash", "trtllm_paged_attention_decode",
             "trtllm_paged_attention_context", "_C::scaled_fp4_quant", "_C::cutlass_scaled_fp4_mm",
             "_C::cutlass_scaled_mm", "_C::cutlass_fp4_group_mm"}},
        PretendGpu{
            "VllmOnSm120",
            "vllm",
            120,
            {},
            {{"kv-write/nvfp4", "flashinfer"}, {"attention/nvfp4,fp8", "flashinfer (gpu), XQA"}},
            {"page.nvfp4_quantize_append", "xqa.xqa", "_vllm_fa2_C::varlen_fwd"}},
        PretendGpu{"FlashInferOnSm120",
                   "flashinfer",
                   120,
                   {"--kernel", "xqa", "--only", "attention/nvfp4/mask"},
                   {{"kv-write/nvfp4", "append"}, {"attention/nvfp4,fp8,bf16", "xqa"}},
                   {"xqa.xqa", "fp4_quantize", "mm_fp4", "cutlass_fused_moe"}},
        PretendGpu{"OldFlashInferOnSm120",
                   "flashinfer",
                   120,
                   {"--kernel", "xqa", "--only", "attention/nvfp4/mask"},
                   {{"kv-write/nvfp4", "whole-cache"}, {"gemm/nvfp4", "cutlass"}},
                   {"xqa.xqa", "fp4_quantize", "mm_fp4", "cutlass_fused_moe"},
                   "flashinfer-python-0.6.13"}),
    [](const auto& test) { return test.param.name; });

TEST_P(GpuOnlyCalls, FitTheRealSignaturesAndSchemasAndAreThePairThatServes) {
  const PretendGpu& gpu = GetParam();
  const TempFolder folder;
  // vLLM's compiled operators load against the toolkit's stub of the driver.
  std::filesystem::create_symlink(CUDA_DRIVER_STUB, folder / "libcuda.so.1");
  Environment environment = no_gpu();
  environment["LD_LIBRARY_PATH"] = folder / "";
  if (!gpu.release.empty()) {
    environment["PYTHONPATH"] = cache_folder() + "/engine-sources/" + gpu.release;
  }
  Arguments arguments = gpu.flags;
  arguments.insert(
      arguments.end(),
      {"--backend", fmt::format("exec:{} -B {} {} {} {}", kernels_python(),
                                shell_quote(source_path("tests/support/pretend_gpu.py")),
                                gpu.adapter, gpu.sm, folder / "log")});
  const Outcome run =
      probe(arguments,
            {"kv-write/*/slots", "attention/*/output", "attention/*/sinks", "attention/*/graph",
             "quantize/*/codes", "gemm/*/repeat", "moe/*/activation"},
            environment);
  ASSERT_FALSE(run.record.partial()) << run.out << run.err;
  for (const CheckRow& check : run.record.checks) {
    EXPECT_FALSE(check.judgement.evidence.broken.has_value())
        << check.id << ": " << to_json(check.judgement.evidence)["stderr"].text_or("");
  }
  for (const auto& [kernels, name] : gpu.serves_with) {
    EXPECT_THAT(run.record.target.at(kernels).value, testing::StartsWith(name));
  }
  const std::string log = read_file(folder / "log");
  EXPECT_THAT(log, HasSubstr("CUDAGraph.replay"));
  for (const std::string& entry : gpu.reaches) {
    EXPECT_THAT(log, HasSubstr(entry));
  }
}

// Versions before 0.28 say so on SM120, and later ones when they cannot fetch NVIDIA's cubins.
TEST(Python, WhereVllmRulesOutXqaFa2DecodesAndTheNativeWriterMustBeLinear) {
  const TempFolder folder;
  std::filesystem::create_symlink(CUDA_DRIVER_STUB, folder / "libcuda.so.1");
  Environment environment = no_gpu();
  environment.insert({{"LD_LIBRARY_PATH", folder / ""}, {"NO_CUBINS", "1"}});
  const Outcome run =
      probe({"--kernel", "kv-write=native", "--save-cases", folder / "cases", "--shrink", "0",
             "--backend",
             fmt::format("exec:{} -B {} vllm 120 {}", kernels_python(),
                         shell_quote(source_path("tests/support/pretend_gpu.py")), folder / "log")},
            {"kv-write/nvfp4/slots"}, environment);
  EXPECT_THAT(Json(to_json(run.record.target)).dump(), testing::Not(HasSubstr("XQA")));
  const auto saved = std::filesystem::directory_iterator(folder / "cases/kv-write-nvfp4-slots");
  EXPECT_FALSE(std::get<PagedWrite>(load_case(saved->path())).cache.format.v_scales_swizzled);
}

TEST(Python, FlashInferIsSentOnlyTheModelsVariant) {
  const TempFolder folder;
  const Outcome run =
      probe({"--model", fixture_path("layers/hybrid.json"), "--shrink", "0", "--backend",
             fmt::format("exec:{} -B {} flashinfer 120 {}", kernels_python(),
                         shell_quote(source_path("tests/support/pretend_gpu.py")), folder / "log")},
            {"attention/nvfp4/heads"}, no_gpu());
  const Judgement& heads = run.check("attention/nvfp4/heads");
  EXPECT_EQ(heads.metrics.at("cases"), 4) << run.out << run.err;
  EXPECT_THAT(heads.reach, HasSubstr("the model does not use this variant"));
}

TEST(Python, XqaOnHopperIsAllowedItsFp8Products) {
  const TempFolder folder;
  const Outcome run =
      probe({"--kernel", "xqa", "--backend",
             fmt::format("exec:{} -B {} flashinfer 90 {}", kernels_python(),
                         shell_quote(source_path("tests/support/pretend_gpu.py")), folder / "log")},
            {"attention/fp8/output", "attention/fp8/softmax-scale"}, no_gpu());
  EXPECT_EQ(run.record.summary(), "2 checks: 2 pass") << run.out << run.err;
}

}  // namespace
}  // namespace quantgate::test
