// `probe --model` on vLLM's CPU build. tests/support/vllm_python.py plants the faults in it.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <filesystem>

#include "core/environment.hpp"
#include "core/files.hpp"
#include "core/text.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using Causes = std::map<std::string, std::string>;

constexpr const char* ngram =
    R"(--speculative-config '{"method": "ngram", "num_speculative_tokens": 3}')";

std::string python_with(const std::string& faults) {
  return fmt::format("{}/vllm/bin/python {} {}", cache_folder(),
                     shell_quote(source_path("tests/support/vllm_python.py")), faults);
}

class ServedByVllm : public testing::Test {
 protected:
  ServedByVllm() { std::filesystem::create_directory(folder / "tmp"); }

  std::string quantized(const std::string& model, const std::string& format) const {
    const Json config = with_default(fixture("layers/" + model + ".json"), "quantization_config",
                                     fixture("layers/quantizations.json").at(format));
    write_file_atomically(folder / "config.json", config.dump());
    return folder / "config.json";
  }

  Outcome probe(const std::string& model, const std::string& flags,
                const std::string& faults = "") const {
    return run_recorded(
        {"probe", "--backend", "vllm", "--python", python_with(faults), "--model",
         model.starts_with('/') ? model : fixture_path("layers/" + model + ".json"),
         "--engine-args", "--max-num-batched-tokens 512 --max-model-len 1200 " + flags},
        environment);
  }

  // Those that are not listed pass, or are skipped.
  static void expect_causes(const Outcome& run, const Causes& wanted) {
    Causes found;
    for (const CheckRow& row : run.record.checks) {
      if (row.judgement.verdict > Verdict::pass) {
        found[row.id] = row.judgement.evidence.cause.value_or(row.judgement.summary);
      }
    }
    EXPECT_EQ(found, wanted) << run.out << run.err;
  }

  TempFolder folder;
  Environment environment = {{"PATH", environment_variable("PATH")}, {"TMPDIR", folder / "tmp"}};
};

TEST_F(ServedByVllm, AHealthyHybridMoePassesWithMtpDraftsUnderTorchCompile) {
  environment["TORCHDYNAMO_DISABLE"] = "0";
  const Outcome run =
      probe("hybrid", R"(--port 9 --no-enable-prefix-caching --reasoning-parser qwen3
      --speculative-config '{"method": "mtp", "num_speculative_tokens": 3}')");
  ASSERT_EQ(run.record.summary(), "5 checks: 4 pass, 1 skipped") << run.out << run.err;
  EXPECT_THAT(run.check("layer/recurrent").reach,
              testing::ContainsRegex("drafts.*chunked prefill.* [1-9][0-9]+ drafts accepted and "
                                     "[1-9][0-9]+ rejected"));
  EXPECT_EQ(run.record.target.at("layers_kept").value, "4 of 12");
  EXPECT_THAT(run.record.target.at("layers.3.self_attn.attn").value,
              testing::ContainsRegex("CPUAttentionBackendImpl.*6/1 heads of 256"));
}

TEST_F(ServedByVllm, FaultsInAHybridsCallingCodeAndInItsCacheAreNamed) {
  environment["CACHE_SHIM_FAULT"] = "swizzle";
  expect_causes(probe("hybrid", "--enforce-eager --kv-cache-dtype nvfp4",
                      "not-renormalized chunk-starts-afresh"),
                {{"layer/moe", "router-weights"},
                 {"layer/attention", "v-scale-swizzle"},
                 {"layer/recurrent", "recurrent-state"}});
}

TEST_F(ServedByVllm, FaultsInAMoesLoaderRouterAndAttentionAreNamed) {
  const Outcome run = probe("moe", "--enforce-eager",
                            "routed-factor-not-forwarded scaled-logits k-loaded-too-large");
  expect_causes(run, {{"layer/linear", "gain"},
                      {"layer/moe", "routed-scale"},
                      {"layer/attention", "softmax-scale"}});
  EXPECT_THAT(run.check("layer/linear").summary, HasSubstr("k_proj are 1.5 times"));
  EXPECT_THAT(run.check("layer/attention").summary, HasSubstr("the logits are 0.70"));
}

TEST_F(ServedByVllm, AnNvfp4MoePassesAndATenthLostInItsExpertsDoesNot) {
  const std::string model = quantized("moe", "modelopt-nvfp4");
  const Outcome healthy =
      probe(model, "--enforce-eager --kv-cache-dtype nvfp4", "emulated-formats");
  EXPECT_EQ(healthy.record.summary(), "5 checks: 3 pass, 2 skipped") << healthy.out << healthy.err;
  EXPECT_THAT(healthy.record.target.at("layers.0.mlp.down_proj").value, HasSubstr("NvFp4Linear"));
  EXPECT_LT(healthy.check("layer/linear").bounds.at("rel_l2").limit, 0.01);

  environment["ROUTED_GAIN"] = "0.9";
  expect_causes(probe(model, "--enforce-eager", "emulated-formats"), {{"layer/moe", "gain"}});
}

TEST_F(ServedByVllm, LatentAttentionWindowsAndSinksPass) {
  for (const char* model : {"latent", "sliding"}) {
    const Outcome run = probe(model, "--enforce-eager");
    EXPECT_EQ(run.record.summary(), "5 checks: 3 pass, 2 skipped") << run.out << run.err;
  }
}

TEST_F(ServedByVllm, AMismatchOfOursIsAnErrorAndLeavesNoFolder) {
  const Outcome run = probe("dense", "--enforce-eager", "changed-signature");
  EXPECT_EQ(run.exit_code, 4);
  EXPECT_THAT(run.err, HasSubstr("vllm raised TypeError"));
  const Outcome mistyped = probe("dense", "--kv-cache-dtyp3 fp8");
  EXPECT_THAT(mistyped.err, HasSubstr("the engine refuses --engine-args"));
  EXPECT_THAT(mistyped.err, HasSubstr("--kv-cache-dtyp3"));
  const Finished left = run_in_a_shell(
      "for i in $(seq 100); do ls -d $TMPDIR/quantgate-* || exit 0; sleep .1; done; exit 1",
      environment);
  EXPECT_EQ(left.exit_code, 0) << left.out;
}

// The fault is in the engine's metadata, and only the arm with drafts can meet it.
TEST_F(ServedByVllm, AGateProbesEachArmWithItsOwnFlags) {
  const Json step = Arguments{"probe",
                              "--backend",
                              "vllm",
                              "--python",
                              python_with("no-draft-mask"),
                              "--model",
                              quantized("dense", "modelopt-fp8"),
                              "--engine-args",
                              "{flags}"};
  write_file_atomically(
      folder / "gate.toml",
      fmt::format(
          "[[step]]\ncommand = {}\n[server]\nlaunch = 'vllm serve the-model --port {{port}} "
          "--enforce-eager --max-model-len 600'\n[baseline]\n[[candidate]]\nargs = {}\n",
          step.dump(), Json(ngram).dump()));
  const Outcome run = run_recorded({"gate", folder / "gate.toml", "--only", "step/*"}, environment);
  expect_causes(run, {{"step/probe-candidate", "draft-mask"}});
  EXPECT_EQ(run.check("step/probe-baseline").verdict, Verdict::pass);
}

}  // namespace
}  // namespace quantgate::test
