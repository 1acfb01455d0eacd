// A pass of drift rests on what was seen: nothing broken, empty, refused or missing is dropped.

#include <atomic>
#include <cmath>
#include <memory>

#include "gate/regrade.hpp"
#include "runners/endpoint/chunk.hpp"
#include "suites/drift/passage.hpp"
#include "tests/support/comparing.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using Evidence = Drift;
using Tamper = decltype(ToyModel::tamper);

constexpr int64_t untold = INT32_MAX;  // a context that is not believed
const Arguments small = {"--drift-rounds", "1", "--drift-tokens", "512"};
const Arguments budget = {"--max-kl", "0.03"};
const Arguments as_fp8 = {"--declare", "kv_dtype=fp8", "--declare-baseline", "kv_dtype=bf16"};

int64_t prompt_tokens(const RawResponse& response) {
  return Json::parse(response.body)["usage"]["prompt_tokens"].if_integer().value_or(0);
}

// In the last token's list of the twentieth reply that has one.
Tamper listing_once(const std::string& logprob) {
  return [logprob, seen = std::make_shared<std::atomic<int>>()](const RawRequest&,
                                                                RawResponse& response) {
    const size_t end = response.body.rfind("}]},");
    if (response.body.find("top_logprobs") != std::string::npos && ++*seen == 20) {
      response.body.insert(end, ",\"odd\":" + logprob);
    }
  };
}

Tamper on_long_prompts(const std::function<RawResponse(int64_t tokens)>& instead) {
  return [instead](const RawRequest&, RawResponse& response) {
    if (const int64_t tokens = prompt_tokens(response); tokens > 300) {
      response = instead(tokens);
    }
  };
}

Tamper empty_when_long(const std::string& finish, int written) {
  return on_long_prompts([=](int64_t tokens) {
    const Json::Object choice = {{"text", ""}, {"finish_reason", finish}};
    const Json::Object usage = {{"prompt_tokens", tokens}, {"completion_tokens", written}};
    return RawResponse{
        200, Json(Json::Object{{"choices", Json::Array{choice}}, {"usage", usage}}).dump()};
  });
}

Tamper refusing_when_long(const std::string& message) {
  return on_long_prompts([=](int64_t) {
    return RawResponse{400, Json(Json::Object{{"error", message}}).dump()};
  });
}

std::string warnings_of(const Outcome& run) {
  return Json(run.check("drift/cost").evidence.warnings.value()).dump();
}

// As a record keeps it.
std::vector<Candidate> listed(const std::string& logprobs) {
  Reply reply;
  add_chunk(R"({"choices":[{"text":"a","logprobs":)" + logprobs + "}]}", 1, reply);
  return reply_from_json(Json::parse(to_json(reply).dump())).tokens.at(0).top;
}

TEST(Logprobs, MinusInfinityIsANumberInEverySpellingAndNanIsNot) {
  const auto second = [](const std::string& best, const std::string& spelling) {
    const double of_map =
        listed(R"({"tokens":["a"],"top_logprobs":[{"a":)" + best + R"(,"b":)" + spelling + "}]}")
            .at(1)
            .logprob;
    const double of_list = listed(R"({"content":[{"token":"a","top_logprobs":[{"logprob":)" + best +
                                  R"(},{"token":"NaN","logprob":)" + spelling + "}]}]}")
                               .at(1)
                               .logprob;
    EXPECT_THAT(of_list, testing::NanSensitiveDoubleEq(of_map));
    return of_map;
  };
  for (const char* zero :
       {"-Infinity", "-inf", "-1e999", "-9999.0", "-3.4e38", R"("-Infinity")", "null"}) {
    EXPECT_EQ(second("0", zero), -9999) << zero;
  }
  for (const char* nan : {"NaN", "-nan", "Infinity", R"("NaN")", "[]"}) {
    EXPECT_TRUE(std::isnan(second("0", nan))) << nan;
  }
  EXPECT_TRUE(std::isnan(second("-1", "null")));
  EXPECT_TRUE(std::isnan(listed(R"({"tokens":["a"],"token_logprobs":[NaN]})").at(0).logprob));
}

TEST(Logprobs, AListThatIsNoDistributionIsBroken) {
  const auto is_broken = [](double a, double b, double c) {
    return drift::Step{"a", {{"a", a}, {"b", b}, {"c", c}}}.is_broken();
  };
  EXPECT_FALSE(is_broken(1e-4, -30, -30));
  EXPECT_TRUE(is_broken(-1, NAN, -2));
  EXPECT_TRUE(is_broken(0.2, -30, -30));
  EXPECT_TRUE(is_broken(0, 0, 0));
  EXPECT_TRUE(is_broken(-30, -30, -30));
}

TEST_F(Evidence, OneBrokenListFailsEitherSideAndVouchesForNothing) {
  record({.tamper = listing_once("-Infinity")}, small);
  expect_under(compare({.kv_dtype = "fp8", .tamper = listing_once("-Infinity")}), "8-bit");
  for (const char* logprob : {"NaN", "Infinity", "3.5"}) {
    expect(compare({.kv_dtype = "fp8", .tamper = listing_once(logprob)}), Verdict::fail,
           "the logprobs of 1 token");
  }
  expect(
      compare({.kv_dtype = "nvfp4"}, control({.kv_dtype = "fp8", .tamper = listing_once("NaN")})),
      Verdict::inconclusive, "is no control");

  const Outcome broken = run_recorded(
      with({"audit", ToyModel{.tamper = listing_once("NaN")}.serve()->url(), "--only", "drift/*"},
           small));
  EXPECT_EQ(broken.exit_code, 1) << broken.out;
  base = keep("broken.json", broken);
  expect(compare({.kv_dtype = "fp8"}, {"--trust-baseline"}), Verdict::inconclusive,
         "on the baseline, the logprobs of 1 token");
}

TEST_F(Evidence, OnlyARefusalOfLengthShortensAWalk) {
  record({.engine = "openai"}, small);
  const auto refusing = [&](const std::string& message) {
    return compare({.kv_dtype = "fp8",
                    .engine = "openai",
                    .context = untold,
                    .tamper = refusing_when_long(message)},
                   as_fp8);
  };
  const Outcome shorter = refusing("This model's maximum context length is 300 tokens");
  expect_under(shorter, "8-bit");
  EXPECT_THAT(warnings_of(shorter), HasSubstr("4 of the baseline's prompts"));
  EXPECT_THAT(shorter.check("drift/cost").reach, testing::ContainsRegex("up to [0-9]{2} tokens;"));
  EXPECT_EQ(shorter.check("drift/length-step").verdict, Verdict::skipped);
  expect(refusing("Out of range float values"), Verdict::error, "Out of range");
}

TEST_F(Evidence, ALengthThatIsRefusedBelowOneThatIsTakenIsAGap) {
  record({.engine = "openai"}, {"--drift-rounds", "1", "--drift-tokens", "2048"});
  const auto in_between = [](const RawRequest&, RawResponse& response) {
    if (const int64_t tokens = prompt_tokens(response); tokens > 300 && tokens < 1000) {
      response = {400, R"({"error":"the prompt is too long"})"};
    }
  };
  expect(compare({.kv_dtype = "fp8", .engine = "openai", .context = untold, .tamper = in_between},
                 as_fp8),
         Verdict::inconclusive, "and took longer ones");
}

TEST_F(Evidence, EmptyRepliesToLongPromptsAreNoPass) {
  record({}, small);
  for (const char* finish : {"stop", "length"}) {
    EXPECT_GE(compare({.kv_dtype = "fp8", .tamper = empty_when_long(finish, 0)}).record.verdict(),
              Verdict::inconclusive);
  }
  // Each looks like the first byte of a character.
  const ToyModel mute{.kv_dtype = "fp8", .tamper = empty_when_long("length", 1)};
  const Outcome run = compare(mute);
  expect(run, Verdict::inconclusive, "only 0 of 96 tokens could be compared");
  EXPECT_THAT(run.check("drift/cost").reach, testing::ContainsRegex("up to [0-9]{2} tokens;"));
  EXPECT_EQ(run.check("drift/page-period").verdict, Verdict::measured);
  expect(compare({.kv_dtype = "nvfp4"}, control(mute)), Verdict::inconclusive, "is no control");

  const Outcome baseline =
      run_recorded(with({"audit", mute.serve()->url(), "--only", "drift/*"}, small));
  EXPECT_EQ(baseline.exit_code, 3) << baseline.out;
  base = keep("mute.json", baseline);
  expect(compare({.kv_dtype = "fp8"}, {"--trust-baseline"}), Verdict::inconclusive,
         "only 0 of 4 prompts got an answer");
}

TEST_F(Evidence, MissingRereadsAreNoPass) {
  record({}, small);
  RunRecord run = compare({.kv_dtype = "fp8"}, budget).record;
  ASSERT_EQ(run.verdict(), Verdict::pass);
  for (const auto& [key, set] : run.observations.under("drift/trail/set")) {
    run.observations.by_key[key] =
        Json::Object{{"walks", set["walks"]}, {"rereads", Json::Object()}};
  }
  const Judgement cost = regrade(run).checks.at(1).judgement;
  EXPECT_EQ(cost.verdict, Verdict::inconclusive);
  EXPECT_THAT(cost.summary, HasSubstr("were read again"));
}

TEST_F(Evidence, ABoundThatWasGivenIsProvedOrThereIsNoPass) {
  record({}, small);
  const std::string saved = keep("graphs.json", compare({.build = "graphs"}));
  ASSERT_EQ(load_record(saved).verdict(), Verdict::pass);
  // The command line may refuse these, so they are written into the record.
  for (const auto& [term, value, flag] :
       {std::tuple<const char*, Json, const char*>{"margin", 0.02, "--margin needs"},
        {"demands_speed", true, "--speed-margin needs"},
        {"demands_ratio", true, "--max-ratio needs"}}) {
    RunRecord run = load_record(saved);
    Json::Object plan = run.observations.at("compare/plan").members();
    plan[term] = value;
    run.observations.by_key["compare/plan"] = plan;
    run = regrade(run);
    EXPECT_EQ(run.verdict(), Verdict::inconclusive);
    EXPECT_THAT(run.checks.back().judgement.summary, HasSubstr(flag));
  }
  RunRecord stopped = load_record(saved);
  stopped.observations.by_key["compare/stopped"] = "drift";
  EXPECT_EQ(regrade(stopped).verdict(), Verdict::inconclusive);
}

TEST_F(Evidence, AControlOfTheSameFormatSeesWhatTheBudgetDoesNot) {
  record({.path_noise = 0.01}, small);
  const ToyModel fp8{.kv_dtype = "fp8", .path_noise = 0.01};
  const Arguments trusted = control(fp8);
  ToyModel worse = fp8;
  worse.fault = [](const Position&) { return 0.14; };
  expect_under(compare(worse), "8-bit");
  expect(compare(worse, trusted), Verdict::fail, "control.json, which is fp8 too");
  const Outcome same = compare(fp8, trusted);
  expect(same, Verdict::pass, "which is fp8 too");
  EXPECT_THAT(warnings_of(same), Not(HasSubstr("control")));
  EXPECT_THAT(warnings_of(compare(fp8, control({.kv_dtype = "fp8", .fault = swizzle}))),
              HasSubstr("is no control, since its own drift is no pass"));
}

TEST_F(Evidence, ThePrintedRerunOfEachRowFailsAsTheRunDid) {
  record({}, small);
  const auto server = ToyModel{.fault = [](const Position& at) {
                        return at.slot % 16 == 15 || at.is_known ? 30 : 0.5 * at.decoding;
                      }}.serve();
  EXPECT_THAT(rerun_failures(run_recorded({"compare", base, server->url()})),
              testing::IsSupersetOf({"drift/cost", "drift/page-period", "drift/known-answers"}));
}

}  // namespace
}  // namespace quantgate::test
