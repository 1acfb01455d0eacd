// What is really served, from each engine's routes and log as its versions write them.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <set>

#include "core/dtypes.hpp"
#include "core/files.hpp"
#include "runners/endpoint/server_log.hpp"
#include "suites/drift/kv_format.hpp"
#include "tests/support/auditing.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using Values = std::map<std::string, std::string>;

std::string vllm_boot(const std::string& quantization, const std::string& more = "",
                      const std::string& arguments = "") {
  return fmt::format(
      "INFO non-default args: {{'model': 'm'{}}}\n"
      "INFO Initializing a V1 LLM engine (v0.28.0) with config: model='m', "
      "speculative_config=None, "
      "dtype=torch.bfloat16, max_seq_len=8192, quantization={}, enforce_eager=False, "
      "kv_cache_dtype=auto, compilation_config={{'cudagraph_mode': <CUDAGraphMode.FULL: 2>}}\n{}"
      "INFO: Application startup complete.\n",
      arguments, quantization, more);
}

class Served : public testing::Test {
 protected:
  Outcome audit(const Engine& engine, const std::string& text, Arguments flags = {},
                const Faults& faults = {}) const {
    const FakeServer server(faults, engine);
    flags.insert(flags.begin(), {"audit", server.url(), "--only", "termination/short*"});
    if (!text.empty()) {
      write_file_atomically(log, text);
      flags.insert(flags.end(), {"--server-log", log});
    }
    return run_recorded(flags);
  }

  static void expect(const Outcome& run, const Values& settings) {
    ASSERT_EQ(run.exit_code, 0) << run.err;
    for (const auto& [name, value] : settings) {
      EXPECT_EQ(run.record.target.at(name).value, value) << name;
    }
  }

  static Faults serving(const Values& pages) {
    return {.response = [pages](const RawRequest& request) {
      const auto page = pages.find(request.path + request.body);
      return page == pages.end() ? std::nullopt : std::optional(RawResponse{200, page->second});
    }};
  }

  TempFolder folder;
  std::string log = folder / "server.log";
  Engine automatic{.name = "vllm", .kv_dtype = "auto"};
};

TEST_F(Served, AutoIsTheModelsTypeOnlyWhereThatIsKnown) {
  expect(audit(automatic, vllm_boot("None"), {"--expect", "kv_dtype=bf16"}),
         {{"kv_dtype", "bfloat16"}, {"weight_format", "none"}, {"model_dtype", "bfloat16"}});
  expect(audit(automatic, vllm_boot("modelopt_fp4"), {"--expect", "kv_dtype=auto"}),
         {{"kv_dtype", "bfloat16"}, {"weight_format", "modelopt_fp4"}});
  expect(audit(automatic, "", {"--expect", "kv_dtype=auto"}),
         {{"kv_dtype", "unknown"}, {"kv_dtype_asked", "auto"}});
  expect(audit(automatic, "", {"--declare", "kv_dtype=f16"}), {{"kv_dtype", "f16"}});
  expect(audit(automatic, vllm_boot("compressed-tensors")), {{"kv_dtype", "unknown"}});
  expect(audit(automatic,
               vllm_boot("compressed-tensors",
                         "FlashInfer resolved query dtypes: prefill=torch.bfloat16, "
                         "kv_cache_dtype=torch.float8_e4m3fn, arch=sm120\n"),
               {"--expect", "kv_dtype=fp8"}),
         {{"attention_backend", "FLASHINFER"}});
}

TEST_F(Served, ACompressedTensorsCheckpointOnThisMachineTellsWhatAutoIs) {
  const Json model = Json::Object{{"id", "tiny"}, {"owned_by", "vllm"}, {"root", folder / ""}};
  const Faults here = serving({{"/v1/models", R"({"data":[)" + model.dump() + "]}"}});
  for (const auto& [scheme, held] : Values{{"null", "bfloat16"}, {R"({"num_bits":8})", "fp8"}}) {
    write_file_atomically(
        folder / "config.json",
        R"({"quantization_config":{"quant_method":"compressed-tensors","kv_cache_scheme":)" +
            scheme + "}}");
    expect(audit(automatic, vllm_boot("compressed-tensors"), {}, here), {{"kv_dtype", held}});
  }
}

TEST_F(Served, CachesThatDifferByLayerAreRecordedSo) {
  const Engine mixed{.name = "vllm",
                     .tells = {{"sliding_window_cache_dtype", "fp8"},
                               {"kv_cache_dtype_skip_layers", "['0', '7']"},
                               {"kv_cache_size_tokens", "4096"},
                               {"mamba_ssm_cache_dtype", "int8"}}};
  expect(
      audit(mixed, "", {"--expect", "kv_dtype=nvfp4_swa_fp8"}),
      {{"kv_skip_layers", "0,7"}, {"mamba_state_dtype", "int8"}, {"kv_capacity_tokens", "4096"}});
  EXPECT_THAT(audit(mixed, "", {"--expect", "kv_dtype=nvfp4"}).err,
              HasSubstr("says nvfp4_swa_fp8"));
}

TEST_F(Served, SglangsPoolResolvesAutoAndContradictsNoFlag) {
  const auto pool = [](const std::string& dtype) {
    return fmt::format("KV Cache is allocated. dtype: torch.{}, #tokens: 9\n", dtype);
  };
  for (const auto& [flag, first, held] : {std::tuple{"auto", "float8_e4m3fn", "float8_e4m3fn"},
                                          {"auto", "uint8", "unknown"},
                                          {"mxfp8", "float8_e4m3fn", "mxfp8"},
                                          {"fp8_e4m3", "float8_e4m3fnuz", "fp8_e4m3"},
                                          {"fp8_e5m2", "float8_e4m3fnuz", "float8_e4m3fnuz"},
                                          {"fp8_e4m3", "bfloat16", "unknown"},
                                          {"nvfp4", "float4_e2m1fn_x2", "nvfp4"}}) {
    const std::string text = fmt::format("server_args={{'kv_cache_dtype': '{}'}}\n{}{}", flag,
                                         pool(first), pool("bfloat16"));
    expect(audit({.name = "sglang", .tells = {{"kv_cache_dtype", flag}}}, text),
           {{"kv_dtype", held}});
  }
  for (const char* other : {"server_args={'a': 1, 'kv_cache_dtype': 'nvfp4'}\n",
                            "server_args=ServerArgs(a=1, kv_cache_dtype='nvfp4')\n"}) {
    EXPECT_THAT(audit({.name = "sglang"}, other).err, HasSubstr("the server that is running now"));
  }
}

TEST_F(Served, TheLastGraphModeCountsAndABackendThatWasAskedForIsKnown) {
  const std::string text = vllm_boot(
      "None",
      "WARNING [c.py:1] FULL is not supported; setting cudagraph_mode=FULL_AND_PIECEWISE\n"
      "WARNING [c.py:2] no; setting cudagraph_mode=NONE because attention is not compiled\n"
      "WARNING [c.py:3] Consider setting cudagraph_mode to FULL or FULL_DECODE_ONLY\n",
      ", 'attention_backend': 'TRITON_ATTN', 'moe_backend': 'marlin'");
  expect(audit(automatic, text),
         {{"graph_mode", "off"}, {"attention_backend", "TRITON_ATTN"}, {"moe_backend", "marlin"}});
}

TEST_F(Served, WhatIsNestedInALoggedValueIsRead) {
  expect(audit(automatic,
               vllm_boot("None", "",
                         ", 'attention_config': "
                         "AttentionConfig(backend=<AttentionBackendEnum.FLASH_ATTN: 'x'>)")),
         {{"attention_backend", "FLASH_ATTN"}});
  expect(audit({.name = "sglang"},
               "server_args={}\nLoad weight end. elapsed=1.0 s, type=Qwen3, quant=modelopt, "
               "quant_algo=NVFP4, avail mem=1 GB\n"),
         {{"weight_format", "modelopt"}});
}

TEST_F(Served, TheContextBehindLlamaSwapIsTheEnginesOwn) {
  for (const char* name : {"vllm", "llama.cpp"}) {
    expect(audit({.name = name, .behind_llama_swap = true, .context = 4000}, ""),
           {{"context_tokens", "4000"}, {"engine", name}});
  }
}

TEST_F(Served, OllamasLogAndRunnersAreThoseOfThisModelsWeights) {
  const auto load = [](const char* blob, const char* type) {
    return fmt::format(
        "msg=\"starting runner\" cmd=\"ollama runner --model /m/blobs/sha256-{} --port 1\"\n"
        "msg=load request=\"{{Operation:commit Parallel:2 KvCacheType:{} NumThreads:1}}\"\n"
        "msg=\"llama runner started in 1 seconds\"\n",
        blob, type);
  };
  const std::string weights = R"({"modelfile":"# FROM other\nFROM /m/blobs/sha256-aa\n"})";
  const Faults twins = serving(
      {{"/api/ps",
        R"({"models":[{"name":"twin","context_length":2048},{"name":"big","context_length":9}]})"},
       {"/api/tags", R"({"models":[{"name":"tiny:latest","digest":"d1"}]})"},
       {R"(/api/show{"model":"tiny"})", weights},
       {R"(/api/show{"model":"twin"})", weights}});
  const std::string boot = "msg=\"server config\" OLLAMA_KV_CACHE_TYPE:q8_0\nListening on x\n";
  expect(audit({.name = "ollama"},
               boot + load("bb", "q8_0") + load("aa", "q4_0") + load("aa", "") + load("bb", "q8_0"),
               {}, twins),
         {{"kv_dtype", "f16"},
          {"kv_dtype_asked", "q8_0"},
          {"context_tokens", "2048"},
          {"model_revision", "d1"}});
  expect(audit({.name = "ollama"}, boot + load("bb", "q8_0"), {}, twins),
         {{"kv_dtype", "unknown"}});
}

TEST_F(Served, LlamaCppsBootsAreCountedInOldAndNewLogs) {
  const LogFormat format = llama_cpp_dialect().log;
  const std::string loading = "0.1 I srv load_model: loading model 'a'\n0.2 W early\n";
  for (const std::string& boot :
       {"0.0 I system_info: n_threads = 1\n" + loading +
            "0.3 I initializing slots, n_slots = 2\n0.4 I main: server is listening on x\n",
        loading + "0.3 I initializing, n_slots = 2\n0.4 I srv llama_server: listening on x\n"}) {
    write_file_atomically(log, repeated(boot + "0.5 W late\n", 2));
    ServerLog read(log);
    EXPECT_EQ(read.boots(format), 2U);
    EXPECT_EQ(value_of(read.settings(format), "slots"), "2");
    EXPECT_EQ(value_of(read.settings(format), "boot_warnings"), "early");
    write_file_atomically(log, read_file(log) + loading);  // it wakes from sleep
    EXPECT_EQ(read.boots(format), 2U);
  }
}

TEST_F(Served, ARunThatRecordedAutoIsResumedWhereThatIsResolved) {
  const FakeServer server({}, automatic);
  const std::string path = folder / "run.json";
  write_file_atomically(log, vllm_boot("None"));
  RunRecord record =
      run_recorded({"audit", server.url(), "--only", "termination/short*", "--server-log", log})
          .record;
  record.target["kv_dtype"] = {"auto", "GET /metrics"};
  record.checks.at(0).observed_in_full = false;
  write_file_atomically(path, to_json(record).dump());
  EXPECT_EQ(run_quantgate({"audit", "--resume", path}).exit_code, 0);
}

TEST(Dtypes, EachSpellingHasOneMeaningAndEachRoundingItsReference) {
  const std::vector<std::string> spellings = dtype_spellings();
  EXPECT_EQ(std::set(spellings.begin(), spellings.end()).size(), spellings.size());
  const auto error_of = [](std::string_view name) {
    return drift::KvFormat(Settings{{"kv_dtype", {std::string(name)}}}).error;
  };
  for (const Dtype& dtype : all_dtypes()) {
    EXPECT_EQ(error_of(dtype.name).has_value(), !dtype.rounds_as.empty()) << dtype.name;
  }
  EXPECT_LT(error_of("nvfp4_4over6"), error_of("nvfp4"));
  EXPECT_GT(error_of("fp4_e2m1"), error_of("nvfp4"));
  EXPECT_EQ(error_of("auto"), std::nullopt);
}

}  // namespace
}  // namespace quantgate::test
