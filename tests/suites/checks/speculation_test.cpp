#include <gmock/gmock.h>

#include "tests/support/auditing.hpp"

namespace quantgate::test {
namespace {

using enum Verdict;
constexpr const char* speculation = "speculation/acceptance";

Change accepting(const std::vector<double>& shares, const char* only_of = "") {
  return [=](const Question& question, Answer& answer) {
    answer.accepted_at = question.holds(only_of) ? shares : answer.accepted_at;
  };
}

TEST(Speculation, ACollapseFailsHoweverTheEngineCountsIt) {
  for (const char* name : {"vllm", "sglang", "llama.cpp"}) {
    const Scene scene{{.name = name, .drafts = true}};
    const Outcome run = expect_verdict(speculation, pass, "draft tokens were accepted", {}, scene);
    EXPECT_NEAR(run.check(speculation).metrics.at("acceptance"), 0.6, 0.02) << name;
    expect_verdict(speculation, fail, "collapsed", accepting({0.02, 0, 0}), scene);
    expect_verdict(speculation, skipped, "is off", {}, {{.name = name}});
  }
  expect_verdict(speculation, skipped, "no drafts were seen");
}

TEST(Speculation, ALookupThatVerifiesAtEveryStepIsJudgedOnCopiesAlone) {
  const Scene scene{{.name = "sglang",
                     .drafts = true,
                     .tells = {{"speculative_algorithm", "NGRAM"},
                               {"speculative_num_steps", 1},
                               {"speculative_num_draft_tokens", 12}}}};
  const Change only_on_copies = [](const Question& question, Answer& answer) {
    answer.accepted_at =
        question.holds("Repeat") ? std::vector{0.9, 0.9, 0.9} : std::vector{0.02, 0.0, 0.0};
  };
  const Outcome run = expect_verdict(speculation, pass, "accepted", only_on_copies, scene);
  EXPECT_NEAR(run.check(speculation).metrics.at("acceptance_copy"), 2.7 / 11, 0.02);
  expect_verdict(speculation, fail, "collapsed", accepting({0.01, 0, 0}), scene);
  expect_verdict(speculation, skipped, "did not copy",
                 replying({.content = prose(190, 7), .accepted_at = {0.01, 0, 0}}), scene);
}

TEST(Speculation, PositionsAndKindsOfTextAreJudgedApart) {
  const Scene scene{{.name = "vllm", .drafts = true}};
  const Outcome run = expect_verdict(speculation, fail, "collapsed at draft position 2",
                                     accepting({0.8, 0.01, 0}), scene);
  EXPECT_NEAR(run.check(speculation).metrics.at("acceptance_at_1"), 0.8, 0.02);
  expect_verdict(speculation, fail, "collapsed on code", accepting({0.01, 0, 0}, "Python"), scene);
  expect_verdict(speculation, inconclusive, "may have collapsed", accepting({0.09, 0, 0}), scene);
  expect_verdict(speculation, pass, "", accepting({0.4, 0.15, 0.05}), scene);
}

}  // namespace
}  // namespace quantgate::test
