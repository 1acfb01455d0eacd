// A pass rests on what the replies showed, and claims no more.

#include <gmock/gmock.h>

#include <atomic>
#include <cmath>
#include <thread>

#include "gate/regrade.hpp"
#include "suites/common/fork.hpp"
#include "tests/support/auditing.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using enum Verdict;

constexpr const char* soak = "soak/conversations";

std::string a_loop() {
  return repeated(" Wait, let me check that again.", 20);
}

Change looping_when(const std::function<bool(const Question&)>& condition) {
  return [condition](const Question& question, Answer& answer) {
    answer.content += condition(question) ? a_loop() : "";
  };
}

// Whatever the budget.
Change capped_at(int64_t tokens) {
  return [tokens](const Question& question, Answer& answer) {
    if (!question.is_greedy()) {
      answer = {.content = prose(20),
                .finish_reason = "length",
                .completion_tokens = std::min(tokens, question.budget())};
    }
  };
}

TEST(Coverage, ARateOverTheLimitIsNoPassInAnyCheck) {
  const Change now_and_then =
      looping_when([](const Question& question) { return question.number % 4 == 0; });
  for (const char* id :
       {"needle/recall", "needle/truncation", "isolation/aba", "boundaries/edges"}) {
    expect_verdict(id, inconclusive, "that is over 10%", now_and_then);
    expect_verdict(id, pass, "", now_and_then, {{}, {"--max-loop-rate", "0.5"}});
  }
  const Change seldom = looping_when(
      [](const Question& question) { return !question.is_greedy() && question.number % 6 == 0; });
  expect_verdict(soak, inconclusive, "that is over 10%", seldom, {{}, {"--soak", "48"}});
  for (const char* id : {"loops/provoked", "termination/long-answers"}) {
    expect_verdict(id, inconclusive, "that is over 10%", looping_when([](const Question& question) {
                     return question.holds("This queue") && question.body["seed"].integer() % 8 > 0;
                   }),
                   {{}, {"--seed", "2"}});
  }
}

TEST(Coverage, ALoopInReasoningIsAMissAndNotAShortBudget) {
  expect_verdict("needle/recall", fail, "", [](const Question& question, Answer& answer) {
    if (question.tokens > 5000) {
      answer = {.reasoning = a_loop(), .finish_reason = "length", .prompt_tokens = question.tokens};
    }
  });
}

TEST(Coverage, AFloodInAReplyThatIsOnlyLoadOrOnlyTimedIsJudged) {
  const Answer flood{.content = repeated("!", 300), .finish_reason = "length"};
  expect_verdict("speed/single", fail, "token flood", replying(flood));
  expect_verdict("speed/single", measured, "", [&](const Question&, Answer& answer) {
    answer.content += flood.content;  // past its end
  });
  expect_verdict("determinism/load", fail, "token flood",
                 [&](const Question& question, Answer& answer) {
                   answer = question.holds("a compiler") ? flood : answer;
                 },
                 {paced(), {"--concurrency", "8"}});
}

TEST(Coverage, AServersOwnCapIsNotTakenForTheBudget) {
  expect_verdict("loops/provoked", skipped, "cut short", capped_at(50));
  EXPECT_THAT(
      expect_verdict("loops/provoked", pass, "", capped_at(300)).check("loops/provoked").reach,
      HasSubstr("up to 300 output tokens"));
  const Engine roomy{.context = 65536};
  expect_verdict("termination/long-answers", skipped, "the server cut", capped_at(4096),
                 {roomy, {"--profile", "standard"}});
  expect_verdict("termination/long-answers", inconclusive, "a cap under it", capped_at(4096),
                 {roomy, {"--profile", "standard", "--client-max-tokens", "20000"}});
}

TEST(Coverage, EveryUnfinishedAnswerIsHeldToTheClientsBudget) {
  std::atomic<size_t> retries = 0;
  expect_verdict("termination/long-answers", fail, "more than the client's 20000",
                 [&](const Question& question, Answer& answer) {
                   answer = {.content = prose(20),
                             .finish_reason = "length",
                             .completion_tokens = question.budget()};
                   if (question.budget() > 20000) {
                     answer.finish_reason = "stop";
                     answer.completion_tokens = ++retries > 8 ? 25000 : 9000;
                   }
                 },
                 {{.context = 65536}, {"--profile", "standard", "--client-max-tokens", "20000"}});
}

TEST(Coverage, ALoadThatHttp429LoweredIsNotClaimed) {
  const auto run = [](Arguments flags) {
    std::atomic<size_t> held = 0;
    const FakeServer server(
        {.response =
             [&](const RawRequest& request) {
               const bool is_over = request.is_chat() && ++held > 2;
               if (request.is_chat()) {
                 std::this_thread::sleep_for(std::chrono::milliseconds(is_over ? 0 : 60));
                 --held;
               }
               return is_over ? std::optional(RawResponse{429}) : std::nullopt;
             }},
        paced());
    flags.insert(flags.begin(), {"audit", server.url(), "--only", "isolation/concurrent"});
    return run_recorded(flags).check("isolation/concurrent");
  };
  const Judgement asked = run({"--concurrency", "16"});
  EXPECT_EQ(asked.verdict, inconclusive);
  EXPECT_THAT(asked.summary, HasSubstr("HTTP 429 kept the load to"));
  const Judgement usual = run({"--profile", "standard"});
  EXPECT_EQ(usual.verdict, pass);
  EXPECT_THAT(usual.reach, HasSubstr("HTTP 429 kept it under 8"));
}

TEST(Coverage, ASoakClaimsTheTurnsAndTheLoadThatItHad) {
  const Outcome run = expect_verdict(
      soak, pass, "", {},
      {paced({.name = "llama.cpp", .context = 2048}), {"--soak", "8", "--concurrency", "3"}});
  EXPECT_THAT(run.check(soak).reach, HasSubstr("up to 2 turns, up to 3 in flight"));
  expect_verdict(soak, inconclusive, "too few to make the load", {},
                 {{}, {"--soak", "4", "--concurrency", "16"}});
  expect_verdict(soak, inconclusive, "with no answer",
                 [](const Question& question, Answer& answer) {
                   if (!question.is_greedy()) {
                     answer = {.reasoning = "Let me see.", .finish_reason = "length"};
                   }
                 },
                 {{}, {"--soak", "8"}});
}

TEST(Coverage, LengthsAreTheServersCountsOrSaidNotToBe) {
  const Change uncounted = [](const Question&, Answer& answer) { answer.prompt_tokens.reset(); };
  expect_verdict("boundaries/short-prompts", pass, "from 1 to 32 words", uncounted);
  const auto reach_with = [](const Change& change) {
    return expect_verdict("isolation/concurrent", pass, "", change, {paced()})
        .check("isolation/concurrent")
        .reach;
  };
  EXPECT_THAT(reach_with(uncounted), HasSubstr("prompts of about 400 tokens"));
  EXPECT_THAT(reach_with([](const Question& question, Answer& answer) {
                answer.prompt_tokens = std::min<int64_t>(question.tokens, 128);
              }),
              HasSubstr("prompts of 128 tokens"));
  expect_verdict("boundaries/edges", skipped, "a page ends at 2784", {},
                 {{.name = "vllm", .context = 2048, .block_size = 2784}});
}

TEST(Coverage, ARecordThatLostAReplyDoesNotPass) {
  for (const auto& [id, key] :
       std::map<std::string, std::string>{{"loops/provoked", "loops/provoked/run/1-0"},
                                          {"termination/long-answers", "loops/provoked/run/1-0"},
                                          {soak, "soak/conversations/request/0000003"}}) {
    RunRecord record = expect_verdict(id, pass, "", {}, {{}, {"--max-tokens", "600"}}).record;
    ASSERT_EQ(record.observations.by_key.erase(key), 1U);
    EXPECT_EQ(regrade(record).verdict(), error) << id;
  }
}

TEST(Coverage, ALogprobThatIsNotANumberFailsThoughTheTextRepeats) {
  for (const char* id : {"determinism/greedy", "determinism/stream"}) {
    expect_verdict(id, fail, "is not a number",
                   [](const Question&, Answer& answer) { answer.lead = NAN; });
  }
}

TEST(Coverage, AMaskedTokenIsNotAGapOfThousandsOfNats) {
  const auto choosing = [](const std::string& word, const std::vector<Candidate>& others) {
    Exchange exchange{.request = Json::Object{{"temperature", 0}},
                      .reply = {.content = word, .tokens = {{word, others}}}};
    exchange.reply.tokens[0].top.push_back({word, -0.1});
    return exchange;
  };
  for (const double mask : {-9999.0, -3.4e38, -HUGE_VAL}) {
    EXPECT_FALSE(find_fork(choosing("a", {{"b", mask}}), choosing("b", {{"a", mask}}))->nats);
    const Fork far = *find_fork(choosing("a", {{"c", -4.1}, {"b", mask}}),
                                choosing("b", {{"c", -4.1}, {"a", mask}}));
    EXPECT_NEAR(far.nats.value_or(0), 4, 1e-9);
  }
}

}  // namespace
}  // namespace quantgate::test
