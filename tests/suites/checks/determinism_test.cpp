// The audit as a whole, termination and determinism: each against a planted fault, and against the
// healthy server that looks most like it.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "tests/support/auditing.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using enum Verdict;

constexpr const char* termination = "termination/short-answers";
constexpr const char* greedy = "determinism/greedy";
constexpr const char* seeded = "determinism/seed";
constexpr const char* needle = "needle/recall";

std::vector<std::string> ids_with(Verdict verdict, const Outcome& run) {
  std::vector<std::string> ids;
  for (const CheckRow& row : run.record.checks) {
    if (row.judgement.verdict == verdict) {
      ids.push_back(row.id);
    }
  }
  return ids;
}

TEST(Audit, AHealthyServerPassesEveryCheckAndIsToldTheReach) {
  const FakeServer server({}, paced({.name = "vllm", .drafts = true}));
  const Outcome run = run_recorded({"audit", server.url()});
  EXPECT_EQ(run.record.summary(), "22 checks: 19 pass, 3 measured") << run.out;
  EXPECT_THAT(run.out, HasSubstr("Recall: "));
  EXPECT_THAT(run.err, testing::StartsWith("estimate: "));
  EXPECT_THAT(run.err, HasSubstr(", ETA "));
  expect_eighty_columns(run.out);
}

TEST(Audit, AReasoningModelPassesInEveryProfile) {
  const FakeServer server({.answer = [](const Question& question, Answer& answer) {
    answer.content = (question.is_raw() ? "" : "<think>Let me think.</think> ") + answer.content;
  }});
  for (const char* profile : {"standard", "full"}) {
    const Outcome run = run_recorded({"audit", server.url(), "--profile", profile});
    EXPECT_EQ(run.exit_code, 0) << run.out;
    EXPECT_THAT(ids_with(pass, run),
                testing::IsSupersetOf({"needle/chained", "needle/multi-key", "needle/multi-value",
                                       "loops/provoked"}));
  }
}

TEST(Audit, AServerThatOnlyLoopsPassesNoCheck) {
  const std::string sentence = " Wait, let me check that again.";
  for (const Answer& loop :
       {Answer{.content = repeated("!", 300), .finish_reason = "length"},
        Answer{.content = repeated(sentence, 20)},
        Answer{.reasoning = repeated(sentence, 20), .finish_reason = "length"}}) {
    const FakeServer server({.answer = replying(loop)});
    const Outcome run = run_recorded({"audit", server.url()});
    EXPECT_EQ(run.exit_code, 1);
    EXPECT_THAT(ids_with(pass, run), testing::IsEmpty());
    EXPECT_GE(ids_with(fail, run).size(), 17U) << run.out;
    EXPECT_THAT(run.check(termination).summary, HasSubstr("loops in 8 of 8 replies"));
  }
}

TEST(Audit, ALoopThatNeverEndsIsCancelledEarly) {
  const Outcome run =
      expect_verdict(termination, fail, "verbatim cycle from byte 0 of the answer",
                     replying({.content = " Wait, let me check that again.", .endless = true}));
  const Json reply = run.record.observations.at("termination/short-answers/0").at("reply");
  EXPECT_EQ(reply.at("cancelled_because").text(), "it is looping");
  EXPECT_LT(reply.at("content").text().size(), 2000U);
}

TEST(Audit, AServerThatSaysNothingPassesNoCheck) {
  const FakeServer server({.answer = replying({})});
  const Outcome run = run_recorded({"audit", server.url()});
  EXPECT_THAT(ids_with(pass, run), testing::IsEmpty());
  EXPECT_THAT(ids_with(error, run), testing::IsEmpty());
  EXPECT_THAT(run.check(termination).summary, HasSubstr("8 of 8 replies: one shows empty output"));
}

TEST(Audit, ACheckSendsTheSameRequestsWhenRunAlone) {
  const FakeServer server;
  const auto request = [&](const char* only, const char* seed) {
    return run_recorded({"audit", server.url(), "--only", only, "--seed", seed})
        .record.observations.at("needle/recall/long/0-2")
        .at("request");
  };
  EXPECT_EQ(request("*", "5"), request(needle, "5"));
  EXPECT_NE(request(needle, "5"), request(needle, "6"));
}

TEST(Termination, OneFloodFailsButOneCycleDoesNot) {
  const auto once = [](const std::string& unit) {
    return [unit](const Question& question, Answer& answer) {
      if (question.number == 3) {
        answer = {.content = repeated(unit, 99), .finish_reason = "length"};
      }
    };
  };
  expect_verdict(termination, fail, R"(repeats "\u001b" 99 times)", once("\x1b"));
  expect_verdict(termination, inconclusive, "1 looped", once(" and so on and so forth"));
}

TEST(Termination, RunningOutOfBudgetIsNotProofOfAFault) {
  expect_verdict(termination, inconclusive, "raise --max-tokens",
                 replying({.reasoning = "First, the question.", .finish_reason = "length"}));
}

TEST(Termination, PagesOfNewTextFailUnlessSomeRepliesEnd) {
  const Answer pages{.content = prose(1000), .finish_reason = "length"};
  expect_verdict(termination, fail, "8 wrote pages and never stopped", replying(pages));
  expect_verdict(termination, inconclusive, "raise --max-tokens",
                 [&](const Question& question, Answer& answer) {
                   answer = question.number == 1 ? answer : pages;
                 });
}

Change alternating(double lead, bool logprobs = true) {
  return [=](const Question& question, Answer& answer) {
    answer.content = question.number % 2 == 0 ? "It was dark then." : "It was cold then.";
    answer.rival = {{" dark", " cold"}, {" cold", " dark"}};
    answer.lead = lead;
    answer.logprobs = logprobs;
  };
}

TEST(Determinism, AForkFailsUnlessItIsANearTie) {
  expect_verdict(greedy, fail, "after 7 bytes, at token 3", alternating(3));
  expect_verdict(greedy, pass, "near-ties", alternating(0.02));
}

TEST(Determinism, WhereKernelsDoNotRepeatOneWideGapIsNotEnough) {
  const auto forking_on = [](const char* words) {
    return [words](const Question& question, Answer& answer) {
      answer.best = -0.7 - 0.05 * static_cast<double>(question.number % 2);
      if (question.holds(words)) {
        alternating(2)(question, answer);
      }
    };
  };
  expect_verdict(greedy, inconclusive, "drift by 0.05", forking_on("lighthouse"));
  expect_verdict(greedy, fail, "no near-tie", forking_on(" a "));
}

TEST(Determinism, ATokenMissingFromAFlatListIsNotShownToBeANearTie) {
  expect_verdict(greedy, inconclusive, "no logprobs", [](const Question& question, Answer& answer) {
    alternating(0.02)(question, answer);
    answer.rival.clear();
  });
}

TEST(Determinism, WithoutLogprobsALateForkProvesNothingButInstantOnesDo) {
  expect_verdict(greedy, inconclusive, "no logprobs", alternating(3, false));
  expect_verdict(greedy, fail, "first word", [](const Question& question, Answer& answer) {
    answer = {.content = fmt::format("{} is it.", question.number), .logprobs = false};
  });
}

TEST(Determinism, AnIgnoredSeedIsToldFromCorruption) {
  expect_verdict(seeded, skipped, "ignores seeds", alternating(0.02));
  expect_verdict(seeded, fail, "no near-tie", alternating(3));
  expect_verdict(seeded, skipped, "did not sample", replying({.content = "Always this."}));
}

TEST(Determinism, RunsOnAServerThatRefusesLogprobs) {
  const FakeServer server({.response = [](const RawRequest& request) {
    const bool wants_logprobs = request.body.find("logprobs") != std::string::npos;
    return wants_logprobs ? std::optional(RawResponse{400}) : std::nullopt;
  }});
  EXPECT_EQ(run_recorded(with_few_checks({"audit", server.url()})).record.summary(),
            "4 checks: 4 pass");
}

// The twin says "cold" where the plain reply says "dark".
Change forking_when(const std::function<bool(const Question&)>& is_twin, double lead,
                    bool logprobs = true) {
  return [=](const Question& question, Answer& answer) {
    answer.content = fmt::format("It was {} then, and it stayed so all night.",
                                 is_twin(question) ? "cold" : "dark");
    answer.rival = {{" dark", " cold"}, {" cold", " dark"}};
    answer.lead = lead;
    answer.logprobs = logprobs;
  };
}

TEST(Twins, AForkFailsUnlessItIsANearTie) {
  const std::map<std::string, std::function<bool(const Question&)>> ways = {
      {"determinism/load", [](const Question& question) { return !question.others.empty(); }},
      {"determinism/cache", [](const Question& question) { return question.cached_tokens > 100; }},
      {"determinism/stream",
       [](const Question& question) { return !question.body["stream"].boolean(); }}};
  for (const auto& [id, is_twin] : ways) {
    const Outcome run = expect_verdict(id, fail, "at token 3", forking_when(is_twin, 4), {paced()});
    EXPECT_NEAR(run.check(id).metrics.at("logprob_gap"), 4, 1e-9);
    expect_verdict(id, pass, "near-ties", forking_when(is_twin, 0.1), {paced()});
  }
}

TEST(Twins, AGapBetweenTheBoundsIsNeitherPassedNorFailed) {
  const auto cached = [](const Question& question) { return question.cached_tokens > 100; };
  expect_verdict("determinism/cache", inconclusive, "wide for rounding", forking_when(cached, 0.8));
  expect_verdict("determinism/cache", inconclusive, "no logprobs", forking_when(cached, 4, false));
}

TEST(Twins, AStreamThatLosesTextFailsWithoutLogprobs) {
  expect_verdict("determinism/stream", fail, "each way repeats itself",
                 [](const Question& question, Answer& answer) {
                   answer = {.content = question.body["stream"].boolean() ? "A caf au lait."
                                                                          : "A café au lait.",
                             .logprobs = false};
                 });
}

TEST(Twins, AServerThatDoesNotRepeatItselfIsNotBlamedOnItsStream) {
  expect_verdict(
      "determinism/stream", inconclusive, "no logprobs",
      forking_when([](const Question& question) { return question.number % 3 == 0; }, 0.1, false));
}

TEST(Twins, AreSkippedWhereTheirConditionNeverArose) {
  expect_verdict("determinism/load", skipped, "never overlapped", {}, {paced({.slots = 1})});
  expect_verdict("determinism/cache", skipped, "no cache hit", {}, {{.caches = false}});
}

}  // namespace
}  // namespace quantgate::test
