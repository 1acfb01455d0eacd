// What drift passes, fails and names.

#include <gmock/gmock.h>

#include <atomic>
#include <cmath>

#include "core/errors.hpp"
#include "gate/regrade.hpp"
#include "tests/support/comparing.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

TEST_F(Drift, AFinerControlFailsASwizzledCacheAndCannotPassAHealthyOne) {
  const Outcome baseline = record({});
  EXPECT_EQ(baseline.check("drift/baseline").evidence.details.at("route"), Json("ids"));
  EXPECT_GE(baseline.check("drift/baseline").metrics.at("longest_prompt"), 2048);
  const Arguments fp8 = control({.kv_dtype = "fp8"});
  EXPECT_EQ(load_record(fp8[1]).verdict(), Verdict::inconclusive);

  const Outcome healthy = compare({.kv_dtype = "nvfp4"}, fp8);
  expect_under(healthy, "predicts for nvfp4");
  EXPECT_NEAR(healthy.check("drift/cost").metrics.at("ratio"), 1, 0.15);
  EXPECT_EQ(healthy.check("compare/basis").evidence.details.at("anchor"),
            baseline.check("drift/baseline").evidence.details.at("anchor"));
  EXPECT_THAT(healthy.out, HasSubstr("kv_dtype: bf16 -> nvfp4"));
  expect_eighty_columns(healthy.out);

  const Outcome faulty = compare({.kv_dtype = "nvfp4", .fault = swizzle}, fp8);
  expect_cause(faulty, "drift/cost", "stored-values");
  EXPECT_EQ(faulty.check("drift/cost").metrics.at("rounds"), 1);
  EXPECT_THAT(faulty.check("drift/cost").summary, testing::Not(HasSubstr("swizzle")));
}

TEST_F(Drift, WithNoControlItNamesTheReferenceAndIsJudgedLaterFromTheFiles) {
  record({});
  const Outcome alone = compare({.kv_dtype = "nvfp4"});
  expect(alone, Verdict::inconclusive, "give --reference MODEL");
  const Arguments saved = {"compare", base, keep("next.json", alone)};
  expect_under(run_recorded(with(saved, control({.kv_dtype = "fp8"}))), "predicts");
  expect(run_recorded(with(saved, {"--max-kl", "0.2"})), Verdict::pass, "the budget");
  expect(run_recorded(with(saved, {"--max-kl", "0.02"})), Verdict::fail, "the budget");
  expect(compare({.kv_dtype = "nvfp4", .build = "patched"}, {"--control", saved[2]}), Verdict::pass,
         "which is nvfp4 too");
}

TEST_F(Drift, AFaultyControlExcusesNothing) {
  record({});
  const ToyModel faulty{.kv_dtype = "nvfp4", .fault = swizzle};
  expect(compare(faulty, control({.kv_dtype = "fp8", .fault = swizzle})), Verdict::inconclusive,
         "is no control, since its own drift is no pass (fail)");
  const auto page_edge = [](const Position& at) { return at.slot % 16 == 0 ? 2 : 0; };
  expect(compare(faulty, control({.kv_dtype = "nvfp4", .fault = page_edge})), Verdict::inconclusive,
         "is no control");
  expect(compare({.kv_dtype = "nvfp4"}, control({.kv_dtype = "nvfp4", .fault = swizzle})),
         Verdict::inconclusive, "cannot vouch");
}

TEST_F(Drift, AControlNearTheNoisePredictsNothing) {
  const ToyModel plain{.engine = "openai"};
  record(plain, {"--declare", "kv_dtype=f16"});
  const Arguments q8 = control({.engine = "openai", .build = "q8"}, {"--declare", "kv_dtype=q8_0"});
  expect(
      compare({.kv_dtype = "nvfp4", .engine = "openai"}, with(q8, {"--declare", "kv_dtype=q4_0"})),
      Verdict::inconclusive, "too little above the noise");
}

TEST_F(Drift, ALosslessKnobIsHeldToTheNoise) {
  record({});
  expect(compare({.build = "graphs", .drafts = true}), Verdict::pass, "own noise");
  expect(compare({.kv_dtype = "bf16", .fault = [](const Position&) { return 0.12; }}),
         Verdict::fail, "own noise");
}

TEST_F(Drift, EachSignNamesItsMechanism) {
  record({});
  const auto with_fault = [&](double (*fault)(const Position&)) {
    return compare({.fault = fault});
  };
  const Outcome paged = with_fault([](const Position& at) { return at.slot % 16 == 15 ? 2.0 : 0; });
  expect_cause(paged, "drift/page-period", "page-edge");
  EXPECT_THAT(paged.check("drift/cost").summary, HasSubstr("period of 16 tokens: at slot 15"));
  expect_cause(with_fault([](const Position& at) { return at.decoding ? 0.5 : 0; }),
               "drift/decode-vs-prefill", "decode-path");
  const Outcome recall = with_fault([](const Position& at) { return at.is_known ? 30.0 : 0; });
  EXPECT_EQ(recall.check("drift/known-answers").verdict, Verdict::fail) << recall.out;
  expect(with_fault([](const Position& at) -> double { return at.slot % 3 == 0 ? NAN : 0; }),
         Verdict::fail, "not numbers");
}

TEST_F(Drift, AnFp8BaselineIsCalibratedOnAShortBf16Run) {
  record({.kv_dtype = "fp8"});
  const Arguments bf16 = control({.context = 400});
  const Outcome healthy = compare({.kv_dtype = "nvfp4"}, bf16);
  expect_under(healthy, "(bf16) predicts for nvfp4");
  EXPECT_THAT(healthy.check("drift/cost").reach, HasSubstr("by the signs alone"));
  const Outcome far = compare(
      {.kv_dtype = "nvfp4", .fault = [](const Position& at) { return at.slot > 1024 ? 4 : 0; }},
      bf16);
  EXPECT_EQ(far.check("drift/length-step").verdict, Verdict::fail) << far.out;
}

TEST_F(Drift, AFixShowsAsAnImprovement) {
  record({});
  const Arguments fp8 = control({.kv_dtype = "fp8"});
  base = keep("old.json", compare({.kv_dtype = "nvfp4", .fault = swizzle}, fp8));
  const Outcome fixed = compare({.kv_dtype = "nvfp4"});
  expect_under(fixed, "predicts");
  EXPECT_THAT(fixed.check("drift/closer").summary, HasSubstr("an improvement"));
  expect(compare({.kv_dtype = "nvfp4", .fault = swizzle}), Verdict::fail, "predicts");
}

TEST_F(Drift, TheSameFaultInBothArmsIsNoPass) {
  for (const auto fault : {+[](const Position& at) { return at.decoding ? 4.0 : 0; },
                           +[](const Position& at) { return at.is_known ? 9.0 : 0; }}) {
    record({.fault = fault}, {"--drift-rounds", "2"});
    EXPECT_EQ(compare({.fault = fault}).record.verdict(), Verdict::inconclusive);
    expect(compare({.fault = fault}, {"--max-kl", "9"}), Verdict::inconclusive,
           "may be faulty itself");
  }
  const ToyModel far{.kv_dtype = "nvfp4", .fault = [](const Position& at) {
                       return at.decoding && at.slot > 256 ? 4 : 0;
                     }};
  record(far, {"--drift-rounds", "2"});
  const Arguments budget = {"--max-kl", "1"};
  expect(compare(far, budget), Verdict::inconclusive, "on long prompts");
  expect(compare(far, with(budget, {"--trust-baseline"})), Verdict::pass, "the budget");
}

TEST_F(Drift, TheNoiseOfFourBitActivationsIsNoPassEvenIfTheBaselineIsTrusted) {
  record({.path_noise = 0.6}, {"--drift-rounds", "2"});
  const ToyModel mild{.path_noise = 0.6, .fault = [](const Position&) { return 0.3; }};
  expect(compare(mild, {"--trust-baseline"}), Verdict::inconclusive, "in which a fault can hide");
}

TEST_F(Drift, EveryRouteTellsHealthyFromFaulty) {
  for (const auto& [engine, route] : {std::pair{"sglang", "chat"}, {"openai", "text"}}) {
    const Outcome baseline = record({.engine = engine}, {"--drift-rounds", "2"});
    EXPECT_EQ(baseline.check("drift/baseline").evidence.details.at("route"), Json(route));
    const Arguments same = {"--declare", "kv_dtype=fp8", "--declare-baseline", "kv_dtype=fp8"};
    expect(compare({.engine = engine, .build = "new"}, same), Verdict::pass, "own noise");
    expect(compare({.engine = engine, .fault = swizzle}, same), Verdict::fail, "own noise");
  }
}

TEST_F(Drift, TokensAloneAreJudgedByTheirMargin) {
  record({});
  const Outcome healthy = compare({.kv_dtype = "fp8", .lists_logprobs = false});
  expect_under(healthy, "8-bit");
  EXPECT_EQ(healthy.check("drift/cost").metrics.at("listed"), 0);
  expect(compare({.kv_dtype = "fp8", .lists_logprobs = false, .fault = swizzle}), Verdict::fail,
         "8-bit");
}

TEST_F(Drift, BytesThatLlamaCppCannotSendAreAForkAndNoError) {
  record({}, {"--drift-rounds", "1"});
  const auto garbage = [](const Position& at) -> double {
    return at.slot % 5 == 0 ? throw UsageError("Failed to parse input at pos 0") : 0;
  };
  expect(compare({.fault = garbage}), Verdict::fail, "own noise");
}

TEST_F(Drift, TokensWithNoEntryDoNotShiftTheOthers) {
  record({}, {"--drift-rounds", "1"});
  expect(compare({.build = "drafts", .omits_entries = true}), Verdict::pass, "own noise");
}

TEST_F(Drift, ASavedComparisonOfARealServerIsJudgedAgain) {
  const RunRecord again = regrade(load_record(fixture_path("runs/schema-1-compare.json")));
  EXPECT_EQ(again.verdict(), Verdict::fail);
  EXPECT_EQ(again.checks.at(1).judgement.evidence.cause, "decode-path");
}

TEST_F(Drift, AFormatMustBeKnownAndInForce) {
  const ToyModel plain{.engine = "openai"};
  record(plain, {"--drift-rounds", "1"});
  expect(compare({.kv_dtype = "nvfp4", .engine = "openai"}), Verdict::inconclusive,
         "--declare kv_dtype");
  const ToyModel exact{.engine = "openai", .path_noise = 0};
  record(exact, {"--drift-rounds", "1"});
  expect(compare(exact), Verdict::pass, "own noise");
  expect(compare({.engine = "openai", .path_noise = 0.2},
                 {"--declare", "kv_dtype=bf16", "--declare-baseline", "kv_dtype=bf16"}),
         Verdict::inconclusive, "no noise to go by");
  expect(compare(exact, {"--declare", "kv_dtype=fp8"}), Verdict::error, "fp8 is not in force");
}

TEST_F(Drift, ConfoundsAreRefusedOrNamed) {
  const Outcome first = record({}, {"--drift-rounds", "1"});
  expect(compare({.tokenizer = 1}), Verdict::error, "tokenizer is not the baseline's");
  const Outcome sampled = compare({.fault = swizzle}, {"--sampler", "temperature=0.6"});
  expect(sampled, Verdict::inconclusive, "different samplers");
  EXPECT_EQ(compare({}, {"--must-differ"}).check("compare/settings").verdict, Verdict::error);

  const std::string other = keep("other.json", first);
  record({}, {"--drift-rounds", "1"});
  EXPECT_THAT(run_recorded({"compare", base, other}).check("compare/basis").summary,
              HasSubstr("on outcomes only"));
  const auto expect_refusal = [](const Arguments& arguments, const std::string& says) {
    const Finished run = run_quantgate(with({"compare"}, arguments));
    EXPECT_EQ(run.exit_code, 2);
    EXPECT_THAT(run.err, HasSubstr(says));
  };
  expect_refusal({base, base}, "are one run");
  expect_refusal({base, other, "--control", other}, "did not replay");
  expect_refusal({base, "127.0.0.1:1", "--seed", "2"}, "other prompts");
  expect_refusal({base, "127.0.0.1:1", "--only", "needle/*"}, "matches no check");
  expect_refusal({base, folder / "none.json"}, "cannot read");
  expect_refusal({base, other, "--out", base}, "also a file to read");
  expect_refusal({base, other, "--max-ratio", "0.5"}, "above 1");
  expect_refusal({fixture_path("runs/schema-1-probe.json"), other}, "a run of `probe`");
}

TEST_F(Drift, TwoUrlsAreComparedAndTheirPasswordsAreNotKept) {
  const auto before = ToyModel().serve();
  const auto after = ToyModel{.kv_dtype = "fp8"}.serve();
  const auto with_password = [](const FakeServer& server) {
    return "http://me:hunter2secret@" + server.host_and_port();
  };
  const Outcome run = run_recorded({"compare", with_password(*before), with_password(*after),
                                    "--only", "drift/*", "--drift-rounds", "1"});
  expect_under(run, "8-bit");
  EXPECT_THAT(to_json(run.record).dump() + run.out + run.err, testing::Not(HasSubstr("hunter2")));
}

TEST_F(Drift, AnUnfinishedComparisonIsNoPassAndIsResumed) {
  record({});
  std::atomic<int> tokens = 0;
  const auto flaky = ToyModel{
      .kv_dtype = "fp8", .fault = [&](const Position&) {
        if (++tokens == 2000) {
          throw UsageError("out of memory");
        }
        return 0;
      }}.serve();
  const std::string path = folder / "next.json";
  EXPECT_EQ(
      run_quantgate({"compare", base, flaky->url(), "--max-kl", "0.03", "--out", path}).exit_code,
      4);
  EXPECT_THAT(run_quantgate({"compare", base, path}).err, HasSubstr("is unfinished"));
  const Finished resumed = run_quantgate({"compare", "--resume", path});
  EXPECT_EQ(resumed.exit_code, 0) << resumed.out << resumed.err;
  EXPECT_LT(tokens, load_record(path).checks.at(1).judgement.metrics.at("generated_tokens") + 400);
}

}  // namespace
}  // namespace quantgate::test
