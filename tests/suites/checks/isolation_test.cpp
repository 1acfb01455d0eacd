// Isolation, speculation, speed and the soak.

#include <gmock/gmock.h>

#include <mutex>

#include "tests/support/auditing.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using enum Verdict;

constexpr const char* speculation = "speculation/acceptance";
constexpr const char* soak = "soak/conversations";

// Adds the code of the prompt that `source` gives, and still finds its own.
Change leaking(const std::function<std::string(const Question&)>& source) {
  return [source](const Question& question, Answer& answer) {
    answer.content += " " + needle_in(source(question));
  };
}

std::string a_neighbour(const Question& question) {
  return question.others.empty() ? "" : question.others.front();
}

std::string the_last_if_cached(const Question& question) {
  return question.cached_tokens > 100 ? question.previous : "";
}

TEST(Isolation, AForeignCodeFailsInEachScenario) {
  const std::map<std::string, std::function<std::string(const Question&)>> sources = {
      {"isolation/concurrent", a_neighbour},
      {"isolation/mixed", a_neighbour},
      {"isolation/cached", the_last_if_cached},
      {"isolation/aba", the_last_if_cached},
      {"isolation/abort", [](const Question& question) { return question.aborted; }}};
  for (const auto& [id, source] : sources) {
    expect_verdict(id, fail, "another request's code", leaking(source), {paced()});
  }
}

TEST(Isolation, ALeakFailsEvenInTheReasoningOfAWeakModel) {
  expect_verdict("isolation/concurrent", fail, "another request's code",
                 [](const Question& question, Answer& answer) {
                   answer = {.content = "I do not know that, I am afraid.",
                             .reasoning = needle_in(a_neighbour(question))};
                 },
                 {paced()});
}

TEST(Isolation, ACodeOfAnEarlierCheckFailsAndIsRerunWithThatCheck) {
  std::mutex mutex;
  std::string first_code;
  const FakeServer server({.answer =
                               [&](const Question& question, Answer& answer) {
                                 const std::scoped_lock lock(mutex);
                                 if (first_code.empty() && !question.others.empty()) {
                                   first_code = question.needle();
                                 } else if (question.cached_tokens > 100) {
                                   answer.content += " " + first_code;
                                 }
                               }},
                          paced());
  const Outcome run = run_recorded(
      {"audit", server.url(), "--only", "isolation/concurrent", "--only", "isolation/aba"});
  EXPECT_THAT(run.check("isolation/aba").summary, HasSubstr("an earlier check's"));
  EXPECT_THAT(run.out, HasSubstr("--only 'isolation/*'"));
}

TEST(Isolation, AFloodOnTheSharedControlFails) {
  expect_verdict("isolation/aba", fail, "token flood",
                 [](const Question& question, Answer& answer) {
                   answer.content += question.number == 2 ? repeated("!", 2000) : "";
                 });
}

TEST(Isolation, CodesLostOnlyFromTheCacheFail) {
  const auto cached = [](const Question& question) { return question.cached_tokens > 100; };
  expect_verdict("isolation/cached", fail, "found alone and cold", missing_when(cached),
                 {{.name = "vllm"}});
  expect_verdict("isolation/aba", fail, "found alone and cold", missing_when(cached),
                 {{.name = "llama.cpp"}});
}

TEST(Isolation, ASlipOrAWeakModelDoesNot) {
  expect_verdict("isolation/cached", pass, "found 23 of 24",
                 missing_when([](const Question& question) { return question.number == 13; }));
  expect_verdict("isolation/cached", inconclusive, "missed alone too",
                 missing_when([](const Question& question) { return question.tokens > 200; }));
}

TEST(Isolation, IsSkippedWhereItsConditionNeverArose) {
  for (const char* id : {"isolation/concurrent", "isolation/mixed"}) {
    expect_verdict(id, skipped, "never overlapped", {}, {paced({.slots = 1})});
  }
  for (const char* id : {"isolation/cached", "isolation/aba"}) {
    expect_verdict(id, skipped, "no cache hit", {}, {{.name = "vllm", .caches = false}});
  }
}

TEST(Isolation, FillsAHybridModelsPages) {
  for (const char* id : {"isolation/cached", "isolation/aba", "determinism/cache"}) {
    expect_verdict(id, pass, "", {}, {{.name = "vllm", .context = 32768, .block_size = 2784}});
  }
}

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

TEST(Speed, IsMeasuredAfterThreeWarmRuns) {
  const Outcome run =
      expect_verdict("speed/single", measured, "prompt tokens, prefill", {}, {paced()});
  EXPECT_EQ(run.record.observations.under("speed/single/warm").size(), 3U);
  EXPECT_EQ(run.record.observations.under("speed/single/measured").size(), 5U);
  EXPECT_GE(run.check("speed/single").metrics.at("ttft_seconds"), 0.015);
}

TEST(Speed, AnArmPastTheSlotsIsLabelledQueued) {
  const Outcome run = expect_verdict("speed/sweep", measured, "from 4 on, requests were queued", {},
                                     {paced({.slots = 2}), {"--concurrency", "4"}});
  EXPECT_THAT(run.out, HasSubstr("queued: 2 at once"));
}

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
