// What reference/* makes of made-up logits. tests/real has the real ones.

#include <gmock/gmock.h>

#include "core/findings.hpp"
#include "reports/bug_report.hpp"
#include "reports/formats.hpp"
#include "suites/reference_model/twins.hpp"
#include "tests/support/product.hpp"
#include "tests/support/simulated_reference.hpp"

namespace quantgate::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

Judgement expect(const MadeUpServer& server, Verdict verdict, const std::string& says) {
  const Judgement judgement = SimulatedReference(server).judge();
  EXPECT_EQ(judgement.verdict, verdict) << judgement.summary;
  EXPECT_THAT(judgement.summary, HasSubstr(says));
  expect_listed_causes(judgement);
  return judgement;
}

TEST(ReferenceJudging, HealthyServersPassInOneRoundAndSayWhatIsRuledOut) {
  for (uint64_t seed = 1; seed <= 10; ++seed) {
    const SimulatedReference run({.seed = seed});
    const Judgement judgement = run.judge();
    EXPECT_EQ(judgement.verdict, Verdict::pass) << judgement.summary;
    EXPECT_NEAR(judgement.metrics.at("ratio"), 1, 0.1);
    EXPECT_EQ(judgement.metrics.at("generated_tokens"), 768);
    EXPECT_THAT(judgement.reach, HasSubstr("it rules out: k-scale by "));
    EXPECT_EQ(run.passes, 7);
  }
}

TEST(ReferenceJudging, AFaultIsNamedWithItsSizeAndItsLayers) {
  const Judgement judgement = expect({.fault = "v-scale", .size = -0.4, .layers = {3, 7, 11, 15}},
                                     Verdict::fail, "most likely in layers 3, 7, 11, 15");
  EXPECT_EQ(judgement.evidence.cause, "v-scale");
  EXPECT_THAT(judgement.summary, HasSubstr("v-scale by 0.6"));
  expect({.fault = "v-scale", .size = 0.3, .layers = {4, 5, 6, 7}}, Verdict::fail, "layers 4 to 7");
  EXPECT_THAT(expect({.fault = "rope", .size = 0.3}, Verdict::fail, "rope by 1.3").summary,
              Not(HasSubstr("layers")));
}

TEST(ReferenceJudging, AFaultTooMildForTheRatioShowsInItsFingerprint) {
  const Judgement judgement =
      expect({.fault = "k-scale", .size = 0.05}, Verdict::fail, "one of k-scale and softmax-scale");
  EXPECT_LT(judgement.metrics.at("ratio"), 1.3);
}

TEST(ReferenceJudging, AFaultWithNoFingerprintFailsWithNoName) {
  const MadeUpServer server{.fault = "new", .size = 0.3};
  EXPECT_EQ(expect(server, Verdict::fail, "No known fault explains that").evidence.cause,
            std::nullopt);
  EXPECT_EQ(
      expect({.fault = "new", .size = 0.3, .is_only_under_load = true}, Verdict::fail, "under load")
          .evidence.cause,
      "under-load");
}

TEST(ReferenceJudging, TokensThatTheModelRulesOutFailThoughTheLogprobsAreRight) {
  expect({.stray_tokens = 1}, Verdict::inconclusive, "1 greedy token that the model all but");
  EXPECT_EQ(expect({.stray_tokens = 3}, Verdict::fail, "3 greedy tokens").evidence.cause,
            "stray-tokens");
}

TEST(ReferenceJudging, ALittleOfAFaultThatIsAllOrNothingIsNoName) {
  const auto cause_at = [](double size, const std::vector<int64_t>& layers) {
    return expect({.fault = "head-mapping", .size = size, .layers = layers}, Verdict::fail, "")
        .evidence.cause;
  };
  EXPECT_EQ(cause_at(0.2, {}), std::nullopt);
  EXPECT_EQ(cause_at(1, {5}), "head-mapping");
  EXPECT_EQ(cause_at(1, {}), "head-mapping");
}

TEST(ReferenceJudging, AnotherModelIsNoKernelsFault) {
  expect({.fault = "new", .size = 0.3, .doubt = "it is called B"}, Verdict::inconclusive,
         "another model would look the same, and it is called B");
  expect({.doubt = "it is called B"}, Verdict::pass, "");
}

TEST(ReferenceJudging, TokensAloneAreEnoughToNameAFault) {
  EXPECT_EQ(
      expect({.listed = 0, .fault = "v-scale", .size = 0.3}, Verdict::fail, "").evidence.cause,
      "v-scale");
  const Judgement healthy = SimulatedReference({.listed = 0}).judge();
  EXPECT_NE(healthy.verdict, Verdict::fail) << healthy.summary;
  EXPECT_GT(healthy.metrics.at("generated_tokens"), 768);
}

TEST(ReferenceJudging, NoTwinIsChosenByItsFit) {
  expect({.settings = {}}, Verdict::inconclusive, "add --declare kv_dtype=nvfp4");
  expect({.settings = {}, .noise = 0.1}, Verdict::inconclusive, "add --declare kv_dtype=fp8");
  expect({.settings = {}, .noise = 0.1, .fault = "v-scale", .size = 0.13}, Verdict::fail,
         "v-scale by");
  expect({.settings = {{"kv_dtype", {"turboquant_3bit_nc"}}}, .noise = 0.6}, Verdict::inconclusive,
         "cannot round as turboquant_3bit_nc");
}

TEST(ReferenceJudging, AServerThatRoundsLessThanItIsSaidToIsNoPass) {
  expect({.noise = 0.1}, Verdict::inconclusive, "rounds less than that twin");
}

TEST(ReferenceJudging, ARatioAtTheBoundTakesMoreTokensAndIsNoPass) {
  EXPECT_EQ(expect({.noise = 0.348}, Verdict::inconclusive, "may be over the bound")
                .metrics.at("generated_tokens"),
            3 * 768);
}

TEST(ReferenceJudging, ScalesThatDoNotFitFailTheCheckpointAndNotTheServer) {
  const SimulatedReference run({.noise = 0.6, .cost_of_the_scales = 2});
  EXPECT_EQ(run.judge().verdict, Verdict::pass);
  EXPECT_EQ(run.judge("reference/checkpoint").evidence.cause, "unfit-scales");
  EXPECT_EQ(SimulatedReference({}).judge("reference/checkpoint").verdict, Verdict::pass);
}

TEST(ReferenceJudging, ReportsShowTheFitAndTheTokensAndGiveAScript) {
  const Judgement judgement = SimulatedReference({.fault = "v-scale", .size = 0.3}).judge();
  const RunRecord record{
      .command = "audit",
      .checks = {{.id = "reference/server", .observed_in_full = true, .judgement = judgement}}};
  const std::string html = render_html(record_from_json(to_json(record)));
  EXPECT_THAT(html, HasSubstr(", named</text>"));
  EXPECT_THAT(html, HasSubstr("<mark>&lt;script&gt;</mark>"));
  EXPECT_THAT(html, Not(HasSubstr("<b><b>")));
  const Folder folder = bug_report(failure_to_report(record, "*").value_or(Failure()), {});
  EXPECT_THAT(folder.at("reproduce.py"), HasSubstr("AutoModelForCausalLM"));
  EXPECT_EQ(Json::parse(folder.at("case.json")).at("lists").items().size(), 96);
}

std::vector<std::string> twins(const Settings& settings, const std::set<std::string>& activations) {
  std::vector<std::string> names;
  for (const auto& twin :
       reference_model::twins_of(settings, {activations, "bfloat16"}).candidates) {
    names.push_back(twin.name);
  }
  return names;
}

TEST(ReferenceTwins, FourBitActivationsAreTheKernelsChoice) {
  const std::set<std::string> mixed = {"fp8", "nvfp4"};
  const auto with = [](const char* name, const char* value) {
    return Settings{{"kv_dtype", {"fp8"}}, {name, {value}}};
  };
  const std::string four = "fp8 cache, fp8 and nvfp4 activations";
  const std::string eight = "fp8 cache, fp8 activations";
  EXPECT_THAT(twins(with("engine", "vllm"), mixed), ElementsAre(eight, four));
  EXPECT_THAT(twins(with("nvfp4_kernel", "MarlinNvFp4LinearKernel"), mixed), ElementsAre(eight));
  EXPECT_THAT(twins(with("moe_backend", "FLASHINFER_CUTLASS"), mixed), ElementsAre(four));
  EXPECT_THAT(twins(with("activation_dtype", "nvfp4"), mixed), ElementsAre(four));
  EXPECT_THAT(twins(with("activation_dtype", "bfloat16"), {"fp8-block"}),
              ElementsAre("fp8 cache, bf16 activations"));
  EXPECT_THAT(twins(with("activation_dtype", "nvfp4"), {}),
              ElementsAre("fp8 cache, nvfp4 activations"));
}

TEST(ReferenceTwins, TheCacheGoesByLayerAndByPart) {
  const auto rounding = [](const Settings& settings) {
    return Json(reference_model::twins_of(settings, {}).candidates.at(0).rounding);
  };
  const Json mixed = rounding({{"kv_dtype", {"nvfp4_swa_fp8"}}, {"kv_skip_layers", {"0,5"}}});
  EXPECT_EQ(mixed["k"], Json("nvfp4"));
  EXPECT_EQ(mixed["sliding"], Json("fp8"));
  EXPECT_THAT(mixed["skipped_layers"].texts(), ElementsAre("0", "5"));
  EXPECT_EQ(mixed["query"], Json("fp8"));
  EXPECT_EQ(rounding({{"kv_dtype", {"fp8"}}, {"query_dtype", {"bf16"}}})["query"], Json("bf16"));
  EXPECT_EQ(rounding({{"kv_dtype", {"q8_0/q4_0"}}})["v"], Json("q4_0"));
}

TEST(ReferenceFlags, ThoseThatGoWithAReferenceNeedOne) {
  for (const Arguments& flag :
       {Arguments{"--python", "python3"}, {"--score-later"}, {"--reference-device", "cuda"}}) {
    Arguments words = {"audit", "127.0.0.1:1"};
    words.insert(words.end(), flag.begin(), flag.end());
    const Finished run = run_quantgate(words);
    EXPECT_EQ(run.exit_code, 2);
    EXPECT_THAT(run.err, HasSubstr(flag[0] + " goes with --reference"));
  }
  const Finished run = run_quantgate({"audit", "127.0.0.1:1", "--reference", "/no/such/model"});
  EXPECT_EQ(run.exit_code, 2);
  EXPECT_THAT(run.err, HasSubstr("/no/such/model"));
}

}  // namespace
}  // namespace quantgate::test
