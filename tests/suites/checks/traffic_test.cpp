#include <gmock/gmock.h>

#include <set>

#include "suites/detector/detector.hpp"
#include "suites/traffic/pairwise.hpp"
#include "suites/traffic/texts.hpp"
#include "tests/support/auditing.hpp"

namespace quantgate::test {
namespace {

using enum Verdict;
using testing::HasSubstr;

constexpr const char* pairs = "traffic/pairs";
constexpr const char* full_cache = "traffic/full-cache";

Scene unshrunk(Engine engine = {}, Arguments flags = {}) {
  flags.insert(flags.end(), {"--shrink", "0"});
  return {std::move(engine), flags};
}

bool has_other_letters(const Question& question) {
  return std::ranges::any_of(question.prompt,
                             [](char c) { return static_cast<uint8_t>(c) > 0x7F; });
}

// It fails the exam.
void weaken(const Question& question, Answer& answer) {
  answer.content = question.holds(" box") ? "The box is green." : answer.content;
}

TEST(Pairwise, EachTwoLevelsMeetUnlessTheyAreKeptApart) {
  Random random(1, "factors");
  for (int trial = 0; trial < 30; ++trial) {
    std::vector<traffic::Factor> factors(2 + random.below(8));
    for (traffic::Factor& factor : factors) {
      factor.levels = 2 + random.below(6);
    }
    const auto may_meet = [](traffic::Choice a, traffic::Choice b) {
      return std::set{a, b} != std::set<traffic::Choice>{{0, 0}, {1, 1}};
    };
    const auto rows = traffic::cover_pairs(factors, may_meet, random);
    size_t largest = 0;
    for (size_t a = 0; a < factors.size(); ++a) {
      for (size_t b = a + 1; b < factors.size(); ++b) {
        std::set<std::pair<size_t, size_t>> met;
        for (const auto& row : rows) {
          met.emplace(row[a], row[b]);
        }
        ASSERT_EQ(met.size(), factors[a].levels * factors[b].levels - (b == 1 ? 1 : 0));
        largest = std::max(largest, met.size());
      }
    }
    EXPECT_LE(rows.size(), 2 * largest + 2);
  }
}

TEST(Traffic, OurTextsAreSoundAndAreToldApart) {
  using traffic::Level;
  for (const Level script : traffic::levels_of(traffic::Axis::script)) {
    for (uint64_t seed = 1; seed <= 20; ++seed) {
      Random random(seed, "text");
      const std::string text = traffic::text_in(script, 168, random);
      EXPECT_EQ(classify({.content = text, .finish_reason = "stop"}).describe(), "answered")
          << text;
      EXPECT_EQ(traffic::script_of(text), script == Level::code ? Level::english : script);
    }
  }
}

TEST(Traffic, AHealthyServerPassesAndTheReportSaysWhatWasLeftOut) {
  const FakeServer server(
      {.response =
           [](const RawRequest& request) {
             return request.body.find("min_p") == std::string::npos
                        ? std::nullopt
                        : std::optional(RawResponse{400, R"({"error": "no min_p"})"});
           }},
      {.step = std::chrono::milliseconds(1)});
  const Outcome run = run_recorded({"audit", server.url(), "--only", "traffic/*"});
  EXPECT_EQ(run.record.summary(), "5 checks: 4 pass, 1 skipped") << run.out << run.err;
  EXPECT_EQ(run.check(pairs).metrics.at("flawed"), 0);
  EXPECT_EQ(run.check(pairs).metrics.at("pairs_met"), run.check(pairs).metrics.at("pairs_planned"));
  EXPECT_THAT(run.check(pairs).reach,
              HasSubstr("Not covered: min_p, which the server refused; thinking"));
  EXPECT_GT(run.check("traffic/long-replies").metrics.at("longest_reply"), 2048);
  EXPECT_THAT(run.check(full_cache).summary, HasSubstr("--fill-cache"));
}

TEST(Traffic, AWeakModelIsNoBrokenStack) {
  const Outcome run = expect_verdict(
      pairs, pass, "the model is weak", [](const Question& question, Answer& answer) {
        weaken(question, answer);
        if (has_other_letters(question) && question.holds("Repeat")) {
          answer.content = "가\uFFFD나\uFFFD다" + repeated(" 다", 60);
        }
        answer.tool_calls.clear();
        answer.content = question.holds("open_locker") ? "I will." : answer.content;
      });
  EXPECT_THAT(run.check(pairs).reach,
              testing::ContainsRegex("never got it right with tools.*Korean text"));
}

TEST(Traffic, AWeakModelIsStillHeldToItsTwinAndToItsSchema) {
  expect_verdict(
      "traffic/batches", fail, "sent plainly and alone",
      [](const Question& question, Answer& answer) {
        weaken(question, answer);
        answer.content = question.cached_tokens > 50 ? "Something else entirely." : answer.content;
      },
      unshrunk());
  expect_verdict(
      pairs, fail, "broken schema",
      [](const Question& question, Answer& answer) {
        weaken(question, answer);
        answer.content = question.body["response_format"].is_null() ? answer.content : "{}";
      },
      unshrunk({.name = "vllm"}));
}

TEST(Traffic, AWeakModelMaySampleDigitsForEverButNoOtherFlood) {
  for (const auto& [unit, verdict] : {std::pair("5", pass), {"!", fail}, {"x", fail}}) {
    const std::string flood = "The code is " + repeated(unit, 3000);
    expect_verdict(
        pairs, verdict, verdict == pass ? "the model is weak" : "token flood",
        [&](const Question& question, Answer& answer) {
          weaken(question, answer);
          const bool floods = question.body["temperature"].number() > 0 &&
                              question.body["response_format"].is_null();
          answer.content = floods ? flood : answer.content;
        },
        unshrunk());
  }
}

TEST(Traffic, AModelThatAnswersNothingRightIsNoPass) {
  expect_verdict(pairs, inconclusive, "too weak for this check or the stack is broken",
                 replying({.content = "It is a fine day."}));
}

TEST(Traffic, AThinkingModelThinksOnlyWhereThatIsTheSubject) {
  const Outcome run =
      expect_verdict(pairs, pass, "replies are right",
                     [](const Question& question, Answer& answer) {
                       const bool is_quiet =
                           question.body["chat_template_kwargs"]["enable_thinking"] == Json(false);
                       answer.reasoning = is_quiet ? "" : "Let me see what is asked here.";
                     },
                     {{.name = "vllm"}});
  const auto all = run.record.observations.under("traffic/pairs/crowd");
  const auto thinking = std::ranges::count_if(
      all, [](const auto& one) { return !one.second["reply"]["reasoning"].text_or("").empty(); });
  EXPECT_GE(thinking, 9);
  EXPECT_LT(thinking, std::ssize(all) / 5);
}

Engine with_a_pool() {
  return {.name = "vllm",
          .tells = {{"num_gpu_blocks", "2000"}},
          .pool_tokens = 32000,
          .gathering = std::chrono::milliseconds(30)};
}

TEST(FullCache, IsFilledOnlyWhenAskedAndTheCountersShowIt) {
  const FakeServer server({}, with_a_pool());
  run_recorded({"audit", server.url(), "--only", full_cache});
  EXPECT_LE(server.chat_requests(), 4U);
  Engine engine = paced(with_a_pool());
  const Outcome run =
      expect_verdict(full_cache, pass, "with the KV cache full", {}, {engine, {"--fill-cache"}});
  EXPECT_GT(run.check(full_cache).metrics.at("preemptions"), 0);
  EXPECT_GT(run.check(full_cache).metrics.at("evicted"), 0);
  engine.pool_tokens *= 10;
  expect_verdict(full_cache, skipped, "no preemption or eviction was seen", {},
                 {engine, {"--fill-cache"}});
  expect_verdict(full_cache, skipped, "kv_capacity_tokens", {}, {{}, {"--fill-cache"}});
}

TEST(FullCache, APreemptedReplyThatGoesOnFluentlyFailsAndANearTieDoesNot) {
  const auto preempting = [](double lead) {
    return [lead](const Question& question, Answer& answer) {
      answer.lead = lead;
      if (question.pool_share > 1) {
        answer.content =
            answer.content.substr(0, answer.content.find(' ', 400)) + " " + prose(20, 99);
      }
    };
  };
  const Scene scene = unshrunk(paced(with_a_pool()), {"--fill-cache"});
  EXPECT_EQ(expect_verdict(full_cache, fail, "sent again alone", preempting(6), scene)
                .check(full_cache)
                .evidence.cause,
            "preemption");
  expect_verdict(full_cache, pass, "none of", preempting(0.2), scene);
}

}  // namespace
}  // namespace quantgate::test
