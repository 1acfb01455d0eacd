// tests/gate/drift has the comparisons with such a baseline.

#include <gmock/gmock.h>

#include "tests/support/auditing.hpp"

namespace quantgate::test {
namespace {

TEST(DriftBaseline, StoresAnswersAndIsNoBaselineIfTheyAreEmpty) {
  const Scene small{.flags = {"--drift-tokens", "1", "--drift-rounds", "1"}};
  expect_verdict("drift/baseline", Verdict::measured, "answers are stored", {}, small);
  expect_verdict(
      "drift/baseline", Verdict::inconclusive, "it cannot be a baseline",
      [](const Question& question, Answer& answer) {
        answer.content = question.number > 12 ? "" : answer.content;
      },
      small);
}

}  // namespace
}  // namespace quantgate::test
