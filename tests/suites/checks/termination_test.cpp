#include <gmock/gmock.h>

#include "tests/support/auditing.hpp"

namespace quantgate::test {
namespace {

using enum Verdict;
constexpr const char* termination = "termination/short-answers";
constexpr const char* long_answers = "termination/long-answers";

// It reasons for this many tokens before it answers.
Change needing(int64_t tokens) {
  return [tokens](const Question& question, Answer& answer) {
    const Answer unfinished{.finish_reason = "length"};
    answer = question.budget() > tokens ? answer : unfinished;
    answer.reasoning = prose(100);
    answer.completion_tokens = std::min(tokens, question.budget());
  };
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

TEST(LongAnswers, VerboseIsToldFromEndless) {
  const Scene roomy{{.context = 65536}, {"--profile", "standard"}};
  expect_verdict(long_answers, pass, "at most 15000", needing(15'000), roomy);
  expect_verdict(long_answers, fail, "never end: 20 of 20", needing(1'000'000), roomy);
}

TEST(LongAnswers, AreNotTestedByAShortProfileOrContext) {
  expect_verdict(long_answers, skipped, "not tested", needing(1'000'000), {{.context = 65536}});
  expect_verdict(long_answers, skipped, "not tested", needing(1'000'000),
                 {{}, {"--profile", "standard"}});
}

TEST(LongAnswers, AreHeldToTheClientsBudget) {
  const Scene client{{}, {"--client-max-tokens", "4096"}};
  expect_verdict(long_answers, fail, "more than the client's 4096", needing(5000), client);
  expect_verdict(long_answers, pass, "at most 3000", needing(3000), client);
  expect_verdict(long_answers, inconclusive, "context is too small", needing(5000),
                 {{.context = 2048}, client.flags});
}

TEST(LongAnswers, EndingsThatAThinkingBudgetForcedAreCountedApart) {
  const Outcome run = expect_verdict(
      long_answers, pass, "5 forced by the thinking budget",
      [](const Question& question, Answer& answer) {
        answer.reasoning = prose(question.body["thinking_token_budget"].if_integer().value_or(300));
      },
      {{.name = "vllm"}, {"--thinking", "200"}});
  EXPECT_EQ(run.record.target.at("thinking").value, "200");
}

}  // namespace
}  // namespace quantgate::test
