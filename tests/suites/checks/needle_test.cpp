#include <gmock/gmock.h>

#include "core/text.hpp"
#include "tests/support/auditing.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using enum Verdict;
constexpr const char* needle = "needle/recall";
constexpr const char* truncation = "needle/truncation";
constexpr const char* copy = "needle/copy";

bool is_long(const Question& question) {
  return question.tokens > 1000;
}

double depth_of(const Question& question) {
  return static_cast<double>(question.prompt.find("The secret code is")) /
         static_cast<double>(question.prompt.size());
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
  expect_verdict(needle, pass, "5 of 5 codes at 7536",
                 missing_when([](const Question& question) { return question.number == 9; }));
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
  const std::string musing = prose(80);
  expect_verdict(needle, fail, "found 0 of 10", [&](const Question& question, Answer& answer) {
    answer.content += musing + " </think> " + (is_long(question) ? "No idea." : answer.content);
  });
}

TEST(Needle, AReplyThatRunsOnAfterItsAnswerIsCancelledAndCounts) {
  const FakeServer server({.answer = [](const Question& question, Answer& answer) {
    answer.content += is_long(question) ? prose(500) : "";
  }});
  const Outcome run = run_recorded({"audit", "--only", needle, server.url()});
  EXPECT_EQ(run.exit_code, 0);
  EXPECT_EQ(run.record.observations.at("needle/recall/long/0-4")["reply"]["cancelled_because"],
            Json("it has answered"));
}

TEST(Needle, TheLadderIsSizedByTheServerAndNamesItsLastGoodRung) {
  const auto uneven = [](const Question& question, Answer& answer) {
    answer.prompt_tokens = 31 + question.prompt.size() * 10 / 37;
    missing_when([](const Question& asked) { return asked.tokens > 20'000; })(question, answer);
  };
  const Outcome run = expect_verdict(needle, fail, "last good rung", uneven,
                                     {{.context = 65536}, {"--profile", "standard"}});
  EXPECT_NEAR(run.check(needle).metrics.at("last_good_rung"), 65536 * 0.92 / 2,
              65536 * 0.92 / 2 * 0.02);
  EXPECT_NEAR(run.check(needle).metrics.at("prompt_tokens"), 65536 * 0.92, 65536 * 0.92 * 0.02);
  EXPECT_THAT(run.record.observations.at("needle/recall/long/0-0").dump(),
              HasSubstr("bytes left out"));
}

TEST(Needle, ALargeBudgetDoesNotShrinkThePromptToNothing) {
  expect_verdict(needle, pass, "at 4096 tokens", {}, {{.name = "vllm"}, {"--max-tokens", "9000"}});
}

TEST(Needle, RunsWithoutBelievableTokenCounts) {
  for (const std::optional<int64_t> count :
       {std::optional<int64_t>(), std::optional<int64_t>(10)}) {
    expect_verdict(needle, pass, "about 7536 tokens",
                   [count](const Question&, Answer& answer) { answer.prompt_tokens = count; });
  }
}

TEST(Needle, AHardOneFailsOnACliffButNotOnASlope) {
  for (const char* id : {"needle/multi-key", "needle/multi-value", "needle/chained"}) {
    expect_verdict(id, fail, "lost with length", missing_when(is_long));
    expect_verdict(id, inconclusive, "recall fades", missing_when([](const Question& question) {
                     return is_long(question) && question.number % 5 > 0 &&
                            question.number % 10 != 1;
                   }));
  }
}

TEST(Needle, ListingEveryCodeIsNotFindingTheOne) {
  expect_verdict("needle/multi-key", inconclusive, "only 0 of 5",
                 [](const Question& question, Answer& answer) {
                   answer.content =
                       question.prompt.substr(std::min<size_t>(question.prompt.size(), 30));
                 });
}

TEST(Needle, LoopsOnAFailedControlFailByTheirRate) {
  const std::string loop = repeated("I am not sure about that. ", 9);
  expect_verdict(needle, fail, "loops in 5 of 5", replying({.content = loop}));
  expect_verdict(needle, inconclusive, "loops in 1 of 5",
                 [&](const Question& question, Answer& answer) {
                   answer.content = question.number == 2 ? loop : "No idea.";
                 });
}

TEST(Needle, APartialLossIsConfirmedBeforeItFails) {
  expect_verdict(needle, fail, "found 8 of 20", missing_when([](const Question& question) {
                   return is_long(question) && depth_of(question) < 0.6;
                 }));
}

// Keeps 2,048 tokens, from the start or from the end.
Change truncating(bool keeps_start, bool admits_it) {
  return [=](const Question& question, Answer& answer) {
    if (question.tokens > 2048) {
      answer.prompt_tokens = admits_it ? 2048 : question.tokens;
      answer.content =
          (depth_of(question) < 0.5) == keeps_start ? answer.content : "There is none.";
    }
  };
}

TEST(Truncation, IsNamedAtEitherEndWhetherOrNotTheCountShowsIt) {
  expect_verdict(truncation, fail, "silently drops the start", truncating(false, true));
  expect_verdict(truncation, fail, "silently drops the end", truncating(true, true));
  expect_verdict(truncation, fail, "the start of the prompt is dropped", truncating(false, false));
  expect_verdict(truncation, fail, "the end of the prompt is dropped", truncating(true, false));
  expect_verdict(needle, fail, "cuts prompts silently", truncating(false, true));
  expect_verdict(truncation, inconclusive, "not how a cut looks", missing_when(is_long));
}

Change after_word(size_t word, const std::function<std::string(const std::string& rest)>& spoil) {
  return [=](const Question&, Answer& answer) {
    std::vector<std::string> words = words_of(answer.content);
    if (words.size() > word) {
      words.resize(word);
      const std::string start = join(words, "");
      answer.content = start + spoil(answer.content.substr(start.size()));
    }
  };
}

TEST(Copy, AWrongDigitLateInTheReplyFailsWherePlainRecallPasses) {
  const Change slip = after_word(44, [](std::string rest) { return rest.insert(2, "1"); });
  expect_verdict(copy, fail, "near line 15", slip);
  expect_verdict(needle, pass, "5 of 5", slip);
}

TEST(Copy, AModelThatStopsEarlyIsNotBlamed) {
  expect_verdict(copy, inconclusive, "a weak model",
                 after_word(30, [](const std::string&) { return ""; }));
  expect_verdict(copy, inconclusive, "too weak", replying({.content = "I cannot."}));
}

TEST(Copy, FencesAndRemarksAreNoMiscopy) {
  expect_verdict(copy, pass, "2 of 2", [](const Question&, Answer& answer) {
    answer.content =
        "Sure, here it is:\n```\n" + replace_all(answer.content, "\n", "  \n") + "\n```\nDone.";
  });
}

}  // namespace
}  // namespace quantgate::test
