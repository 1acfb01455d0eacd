#include <gmock/gmock.h>

#include "tests/support/auditing.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using enum Verdict;
constexpr const char* soak = "soak/conversations";

Change from_request(size_t number, const Change& change) {
  return [=](const Question& question, Answer& answer) {
    if (question.number >= number) {
      change(question, answer);
    }
  };
}

TEST(Soak, PassesWhenHealthyAndHoldsConversations) {
  const Outcome run =
      expect_verdict(soak, pass, "0 of 100 requests broke down", {}, {{}, {"--soak", "100"}});
  EXPECT_EQ(run.record.observations.at("soak/conversations/request/0000099")["request"]["messages"]
                .items()
                .size(),
            9U);
}

TEST(Soak, LoopsThatStartLateAreListedByRequest) {
  const Change loops = [](const Question& question, Answer& answer) {
    if (!question.is_greedy() && question.number % 2 == 0) {
      answer = {.reasoning = repeated("Let me think about it again. ", 40),
                .finish_reason = "length"};
    }
  };
  const Outcome run = expect_verdict(soak, fail, "verbatim cycle", from_request(185, loops),
                                     {{}, {"--soak", "200"}});
  EXPECT_NEAR(run.check(soak).metrics.at("first_failed_request"), 163, 24);
  EXPECT_THAT(run.out, HasSubstr("requests 0 to 24: 0 broke down"));
}

TEST(Soak, CanariesThatDieFail) {
  expect_verdict(soak, fail, "0 of 10 after",
                 from_request(50, missing_when([](const Question&) { return true; })),
                 {{}, {"--soak", "100"}});
}

}  // namespace
}  // namespace quantgate::test
