#include <fmt/core.h>
#include <gmock/gmock.h>

#include "tests/support/auditing.hpp"

namespace quantgate::test {
namespace {

using enum Verdict;
constexpr const char* greedy = "determinism/greedy";
constexpr const char* seeded = "determinism/seed";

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
