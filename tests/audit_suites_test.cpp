// Each suite against a planted fault, and against the healthy server that looks most like it.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "suites/haystack.hpp"
#include "tests/support/fake_server.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using enum Verdict;

using Change = std::function<void(const Question&, Answer&)>;

constexpr const char* termination = "termination/short-answers";
constexpr const char* greedy = "determinism/greedy";
constexpr const char* seeded = "determinism/seed";
constexpr const char* needle = "needle/recall";

void expect_verdict(const char* id, Verdict verdict, const std::string& says,
                    const Change& change) {
  const FakeServer server({.answer = change});
  const Outcome run = run_recorded({"audit", server.url(), "--only", id});
  EXPECT_EQ(run.check(id).verdict, verdict) << run.out;
  EXPECT_THAT(run.check(id).summary, HasSubstr(says));
}

Change replying(const Answer& planted) {
  return [planted](const Question&, Answer& answer) { answer = planted; };
}

bool is_long(const Question& question) {
  return question.prompt.size() > 5000;
}

double depth_of(const Question& question) {
  return static_cast<double>(question.prompt.find("The secret code is")) /
         static_cast<double>(question.prompt.size());
}

TEST(Audit, AHealthyServerPassesEveryCheckAndIsToldTheReach) {
  const FakeServer server;
  const Outcome run = run_recorded({"audit", server.url()});
  EXPECT_EQ(run.record.summary(), "4 checks: 4 pass");
  EXPECT_NEAR(run.check(needle).metrics.at("prompt_tokens"), 3000, 150);
  EXPECT_THAT(run.out, HasSubstr("Recall: "));
}

TEST(Audit, AReasoningModelPasses) {
  const FakeServer server({.answer = [](const Question&, Answer& answer) {
    answer.content = "<think>Let me think.</think> " + answer.content;
  }});
  EXPECT_EQ(run_recorded({"audit", server.url()}).record.summary(), "4 checks: 4 pass");
}

TEST(Audit, AServerThatOnlyLoopsFailsEveryCheck) {
  const std::string sentence = " Wait, let me check that again.";
  for (const Answer& loop : {Answer{.content = repeated("!", 300), .finish_reason = "length"},
                             Answer{.content = repeated(sentence, 20), .finish_reason = "length"},
                             Answer{.content = repeated(sentence, 20)},
                             Answer{.reasoning = repeated(sentence, 20), .finish_reason = "length"},
                             Answer{.content = sentence, .endless = true}}) {
    const FakeServer server({.answer = replying(loop)});
    const Outcome run = run_recorded({"audit", server.url()});
    EXPECT_EQ(run.exit_code, 1);
    EXPECT_EQ(run.record.summary(), "4 checks: 4 fail");
    EXPECT_THAT(run.check(termination).summary, HasSubstr("loops in 8 of 8 replies"));
  }
}

TEST(Audit, AServerThatSaysNothingPassesNoCheck) {
  const FakeServer server({.answer = replying({})});
  const Outcome run = run_recorded({"audit", server.url()});
  EXPECT_EQ(run.record.summary(), "4 checks: 1 fail, 3 inconclusive");
  EXPECT_THAT(run.check(termination).summary, HasSubstr("8 stopped with no answer"));
}

TEST(Audit, AServerThatDiesUnderValidRequestsFails) {
  FakeServer server({.answer = [&server](const Question& question, Answer&) {
    if (is_long(question)) {
      server.stop();
    }
  }});
  const Outcome run = run_recorded({"audit", server.url()});
  EXPECT_EQ(run.exit_code, 1);
  EXPECT_THAT(run.check(needle).summary, HasSubstr("went away"));
  EXPECT_THAT(run.check(needle).evidence.at("request_in_flight").dump(), HasSubstr("secret code"));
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
  const Answer pages{.content = make_haystack(100, 0, Random(1, "pages")).prompt,
                     .finish_reason = "length"};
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
  expect_verdict(greedy, fail, "after 7 bytes", alternating(3));
  expect_verdict(greedy, pass, "near-ties", alternating(0.02));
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
  EXPECT_EQ(run_recorded({"audit", server.url(), "--only", "determinism/*"}).record.summary(),
            "2 checks: 2 pass");
}

Change missing_when(const std::function<bool(const Question&)>& condition) {
  return [condition](const Question& question, Answer& answer) {
    if (condition(question)) {
      answer.content = "The code is " + question.needle() + "7.";
    }
  };
}

TEST(Needle, RecallLostWithLengthFails) {
  expect_verdict(needle, fail, "found 0 of 10", missing_when(is_long));
}

TEST(Needle, AModelThatFailsTheControlIsNeitherPassedNorBlamed) {
  expect_verdict(needle, inconclusive, "too weak", replying({.content = "No idea."}));
}

TEST(Needle, ThePromptSentBackIsNotRecall) {
  expect_verdict(needle, inconclusive, "only 0 of 5", [](const Question& question, Answer& answer) {
    answer.content = question.prompt;
  });
}

TEST(Needle, ASlipPassesButABlindDepthDoesNot) {
  expect_verdict(needle, pass, "9 of 10",
                 missing_when([](const Question& question) { return question.number == 8; }));
  expect_verdict(needle, inconclusive, "8 of 10", missing_when([](const Question& question) {
                   return is_long(question) && depth_of(question) < 0.1;
                 }));
}

TEST(Needle, ACodeInTheReasoningAloneIsNoAnswer) {
  expect_verdict(needle, fail, "found 0 of 10", [](const Question& question, Answer& answer) {
    if (is_long(question)) {
      answer.reasoning = std::exchange(answer.content, "I cannot tell.");
    }
  });
}

TEST(Needle, NorIsOneInReasoningWhoseOpeningTagWasInThePrompt) {
  const std::string musing = make_haystack(10, 0, Random(1, "musing")).prompt.substr(70, 400);
  expect_verdict(needle, fail, "found 0 of 10", [&](const Question& question, Answer& answer) {
    answer.content += musing + " </think> " + (is_long(question) ? "No idea." : answer.content);
  });
}

TEST(Needle, AReplyThatRunsOnAfterItsAnswerIsCancelledAndCounts) {
  const FakeServer server({.answer = [](const Question& question, Answer& answer) {
    answer.content += is_long(question) ? question.prompt.substr(50) : "";
  }});
  const Outcome run = run_recorded({"audit", "--only", needle, server.url()});
  EXPECT_EQ(run.exit_code, 0);
  EXPECT_EQ(run.record.observations.at("needle/recall/long/0-4")["reply"]["cancelled_because"],
            Json("it has answered"));
}

TEST(Needle, SilentTruncationIsNamed) {
  expect_verdict(needle, fail, "cuts prompts silently", [](const Question&, Answer& answer) {
    answer.prompt_tokens = std::min<int64_t>(*answer.prompt_tokens, 2048);
  });
}

TEST(Needle, ALargeBudgetDoesNotShrinkThePromptToNothing) {
  const FakeServer server;
  const Outcome run =
      run_recorded({"audit", server.url(), "--only", needle, "--max-tokens", "9000"});
  EXPECT_NEAR(run.check(needle).metrics.at("prompt_tokens"), 3000, 150);
}

TEST(Needle, RunsWithoutBelievableTokenCounts) {
  for (const std::optional<int64_t> count :
       {std::optional<int64_t>(), std::optional<int64_t>(10)}) {
    expect_verdict(needle, pass, "about 3000 tokens",
                   [count](const Question&, Answer& answer) { answer.prompt_tokens = count; });
  }
}

}  // namespace
}  // namespace quantgate::test
