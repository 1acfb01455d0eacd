#include <gmock/gmock.h>

#include "tests/support/auditing.hpp"

namespace quantgate::test {
namespace {

using enum Verdict;
constexpr const char* short_prompts = "boundaries/short-prompts";
constexpr const char* edges = "boundaries/edges";

TEST(ShortPrompts, OneBrokenLengthIsNamedAlone) {
  for (const char* wrong : {"!!!!!!", " of of of of", ""}) {
    expect_verdict(short_prompts, fail, "exactly 4 tokens",
                   [&](const Question& question, Answer& answer) {
                     answer.content = question.tokens == 4 ? wrong : answer.content;
                   });
  }
}

TEST(ShortPrompts, NearTiesDoNotFail) {
  expect_verdict(short_prompts, pass, "32 lengths from 1 to 32",
                 [](const Question& question, Answer& answer) {
                   answer.content = question.number % 5 == 0 ? " some other words" : answer.content;
                 });
}

TEST(ShortPrompts, OneTextForEveryPromptProvesNothing) {
  expect_verdict(short_prompts, inconclusive, "every prompt", replying({.content = " of of of"}));
}

TEST(ShortPrompts, AreSkippedWithoutPlainCompletions) {
  const FakeServer server({.response = [](const RawRequest& request) {
    return request.path == "/v1/completions" ? std::optional(RawResponse{404}) : std::nullopt;
  }});
  EXPECT_EQ(
      run_recorded({"audit", server.url(), "--only", short_prompts}).check(short_prompts).verdict,
      skipped);
}

TEST(Edges, AreSizedFromTheObservedPage) {
  const Scene hybrid{{.name = "vllm", .block_size = 2784}};
  expect_verdict(edges, pass, "around 512, 2784 tokens", {}, hybrid);
  expect_verdict(edges, fail, "exactly 2785 tokens",
                 missing_when([](const Question& question) { return question.tokens % 2784 == 1; }),
                 hybrid);
}

TEST(Edges, AModelThatFailsAtAnyLengthIsNotAnEdgeFault) {
  expect_verdict(edges, inconclusive, "see needle/recall",
                 missing_when([](const Question& question) { return question.tokens > 400; }));
  expect_verdict(edges, skipped, "token counts",
                 [](const Question&, Answer& answer) { answer.prompt_tokens.reset(); });
}

}  // namespace
}  // namespace quantgate::test
