// The audit as a whole.

#include <gmock/gmock.h>

#include "tests/support/auditing.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using enum Verdict;
constexpr const char* termination = "termination/short-answers";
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
  EXPECT_THAT(run.record.summary(),
              testing::MatchesRegex("[0-9]+ checks: [0-9]+ pass, 3 measured, 1 skipped"))
      << run.out;
  EXPECT_THAT(ids_with(Verdict::skipped, run), testing::ElementsAre("traffic/full-cache"));
  EXPECT_GE(run.record.checks.size(), 22);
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

}  // namespace
}  // namespace quantgate::test
