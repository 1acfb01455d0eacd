// Drift on engines that name, mix or read their caches otherwise than llama.cpp does.

#include <atomic>

#include "core/findings.hpp"
#include "gate/regrade.hpp"
#include "tests/support/comparing.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using Engines = Drift;

const Arguments small = {"--drift-rounds", "2", "--drift-tokens", "1"};

double slightly(const Position& /*anywhere*/) {
  return 0.17;
}

TEST_F(Engines, AnUnknownFormatEarnsNoBudget) {
  record({}, small);
  const ToyModel faulty{.told_dtype = "auto", .fault = slightly};
  expect(compare(faulty), Verdict::inconclusive, "--declare kv_dtype=FORMAT");
  expect(compare(faulty, {"--declare", "kv_dtype=bf16"}), Verdict::fail, "own noise");
  expect(compare({.build = "new", .told_dtype = "auto"}), Verdict::pass, "own noise");

  record({.kv_dtype = "fp8", .told_dtype = "auto"}, small);
  const ToyModel named{.kv_dtype = "fp8", .fault = slightly};
  expect(compare(named), Verdict::inconclusive, "--declare-baseline kv_dtype=FORMAT");
  expect(compare(named, {"--declare-baseline", "kv_dtype=fp8"}), Verdict::fail, "own noise");
  expect(compare({.kv_dtype = "fp8", .told_dtype = "auto", .fault = slightly}), Verdict::fail,
         "own noise");
}

TEST_F(Engines, ACacheThatIsOnlyPartlyIn4BitsIsNotExcusedAsAWholeOne) {
  record({});
  const Arguments fp8 = control({.kv_dtype = "fp8"});
  const Json::Object skipping = {{"kv_cache_dtype_skip_layers", "['0']"}};
  for (const Json::Object& part : {Json::Object{{"sliding_window_cache_dtype", "fp8"}}, skipping}) {
    expect_under(compare({.kv_dtype = "nvfp4", .tells = part}, fp8), "in every layer");
    expect(compare({.kv_dtype = "nvfp4", .tells = part, .fault = swizzle}, fp8), Verdict::fail,
           "in every layer");
  }
  const Arguments alike = control({.kv_dtype = "fp8", .tells = skipping});
  expect_under(compare({.kv_dtype = "nvfp4", .tells = skipping}, alike), "predicts");
  expect(compare({.kv_dtype = "nvfp4"}, alike), Verdict::inconclusive, "quantizes other parts");
}

TEST_F(Engines, AnEightBitMambaStateIsAChangeOfFormat) {
  record({}, small);
  const Outcome run = compare(
      {.kv_dtype = "fp8", .told_dtype = "bf16", .tells = {{"mamba_ssm_cache_dtype", "fp8"}}},
      {"--must-differ"});
  expect_under(run, "8-bit");
  EXPECT_THAT(run.out, HasSubstr("mamba_state_dtype: none -> fp8"));
}

TEST_F(Engines, EverySpellingOfFourBitsIsPredictedFromAControl) {
  record({}, small);
  const Arguments fp8 = control({.kv_dtype = "fp8"});
  for (const char* name :
       {"nvfp4_4over6", "nvfp4_ds_mla", "mxfp4_mla", "fp4_e2m1", "fp4_e4m3_block16"}) {
    const Outcome run = compare({.kv_dtype = "nvfp4", .told_dtype = name, .fault = swizzle}, fp8);
    expect(run, Verdict::fail, std::string("predicts for ") + name);
    EXPECT_THAT(run.out, HasSubstr("it writes \""));
  }
}

TEST_F(Engines, APrefillThatSparesTheCacheNeitherThinsTheDriftNorTakesTheBlame) {
  record({});
  const auto kl_of = [&](bool prefill_reads_cache) {
    return compare({.kv_dtype = "nvfp4", .prefill_reads_cache = prefill_reads_cache})
        .check("drift/cost")
        .metrics.at("kl");
  };
  EXPECT_NEAR(kl_of(false) / kl_of(true), 1, 0.06);
  const Outcome run = compare({.kv_dtype = "nvfp4", .prefill_reads_cache = false, .fault = swizzle},
                              control({.kv_dtype = "fp8", .prefill_reads_cache = false}));
  expect_cause(run, "drift/cost", "stored-values-or-decode");

  const ToyModel decoding{.kv_dtype = "fp8",
                          .fault = [](const Position& at) { return at.decoding ? 1 : 0; }};
  expect_cause(compare(decoding, {"--declare", "attention_backend=FLASHINFER"}), "drift/cost",
               "decode-path");
}

TEST_F(Engines, PagesWhoseEdgesNoAnswerCrossesAreNotTested) {
  record({}, small);
  EXPECT_EQ(compare({.build = "new"}).check("drift/page-period").verdict, Verdict::pass);
  const Outcome run = compare({.build = "new", .block_size = 256});
  EXPECT_EQ(run.check("drift/page-period").verdict, Verdict::skipped);
  EXPECT_EQ(run.exit_code, 0);
  const auto one_place = [](const Position& at) { return at.slot == 40 ? 3 : 0.3; };
  EXPECT_NE(
      cause_of(
          compare({.block_size = 256, .fault = one_place}, {"--keep-going"}).check("drift/cost")),
      "page-edge");
}

TEST_F(Engines, TokensThatLoseTheirSpacesAreLedByChatAndDoNotDrift) {
  const ToyModel old{.drops_spaces = true};
  EXPECT_EQ(record(old, small).check("drift/baseline").evidence.details.at("route"), Json("chat"));
  expect(compare({.build = "new", .drops_spaces = true}), Verdict::pass, "own noise");
  expect(compare({.drops_spaces = true, .fault = swizzle}), Verdict::fail, "own noise");
  record({}, small);
  expect(compare(old), Verdict::error, "one name for");
}

TEST_F(Engines, SglangIsLedByIdsWhereItNamesThemAndElseWithThinkingOff) {
  ToyModel model{.engine = "sglang", .tells = {{"version", "1.0.1"}}};
  EXPECT_EQ(record(model, small).check("drift/baseline").evidence.details.at("route"), Json("ids"));
  std::atomic<int> continued = 0;
  std::atomic<int> thinking = 0;
  model.tells.clear();
  model.watch = [&](const RawRequest& request) {
    if (request.body.find("continue_final_message") != std::string::npos) {
      ++continued;
      thinking += request.body.find(R"("enable_thinking":false)") == std::string::npos ? 1 : 0;
    }
  };
  EXPECT_EQ(record(model, small).check("drift/baseline").evidence.details.at("route"),
            Json("chat"));
  EXPECT_GT(continued, 10);
  EXPECT_EQ(thinking, 0);

  model.drops_spaces = true;
  record(model, small);
  expect(compare({.engine = "sglang", .build = "upgraded"}), Verdict::pass, "own noise");
}

TEST_F(Engines, SglangsMixedChunksAreAlsoWalkedWithoutLogprobs) {
  record({.engine = "sglang"}, small);
  const auto listed_with = [&](bool mixed) {
    const Outcome run =
        compare({.engine = "sglang", .build = "new", .tells = {{"enable_mixed_chunk", mixed}}});
    expect(run, Verdict::pass, "own noise");
    return run.check("drift/cost").metrics.at("listed");
  };
  EXPECT_EQ(listed_with(false), 1);
  EXPECT_NEAR(listed_with(true), 5.0 / 6, 0.02);
}

TEST_F(Engines, ABaselineThatRefusesLogprobsSaysWhatToDo) {
  const Outcome run = run_recorded(
      {"audit", ToyModel{.lists_logprobs = false}.serve()->url(), "--only", "drift/*"});
  EXPECT_EQ(run.exit_code, 4);
  EXPECT_THAT(run.check("drift/baseline").summary, HasSubstr("record one without speculation"));
}

TEST_F(Engines, TensorRtLlmIsABaseline) {
  const ToyModel model{.engine = "tensorrt-llm"};
  EXPECT_THAT(record(model, small).err, testing::Not(HasSubstr("left out")));
  expect(compare({.engine = "tensorrt-llm", .build = "new"}), Verdict::pass, "own noise");
}

TEST_F(Engines, NoNoiseIsClaimedFromNoRereads) {
  RunRecord run = record({}, small).record;
  for (const auto& [key, set] : run.observations.under("drift/anchor/set")) {
    run.observations.by_key[key] =
        Json::Object{{"passages", set["passages"]}, {"rereads", Json::Object()}};
  }
  const Judgement baseline = regrade(run).checks.at(0).judgement;
  EXPECT_THAT(baseline.summary, HasSubstr("its noise is not known"));
  EXPECT_FALSE(baseline.metrics.contains("noise"));
  write_file_atomically(base, to_json(run).dump());
  expect(compare({.kv_dtype = "fp8"}, {"--max-kl", "0.03"}), Verdict::inconclusive,
         "could be read again");
}

}  // namespace
}  // namespace quantgate::test
