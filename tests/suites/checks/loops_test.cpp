// Provoked loops, long answers and replay.

#include <gmock/gmock.h>

#include <atomic>
#include <set>

#include "core/files.hpp"
#include "tests/support/auditing.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using enum Verdict;

constexpr const char* loops = "loops/provoked";
constexpr const char* long_answers = "termination/long-answers";
constexpr const char* replay = "replay/request";

Answer a_cycle() {
  return {.reasoning = "Let me see. " + repeated("Wait, the lock is taken twice. ", 30),
          .finish_reason = "length"};
}

// For this share of seeds.
Change sometimes(int64_t percent, const Answer& planted) {
  return [=](const Question& question, Answer& answer) {
    answer = question.body.at("seed").integer() % 100 < percent && question.budget() > 1 ? planted
                                                                                         : answer;
  };
}

TEST(Loops, OneFloodGarbageOrLeakFails) {
  const std::map<std::string, std::string> texts = {
      {"token flood", "Well" + repeated("!", 600)},
      {"garbage", repeated("the при中ยม한ka עבד", 3) + " وال다ться件ção ที่ह्रd的ник"},
      {"leaked special token", "It is done.<|im_end|>\n<|im_start|>user"},
      {"leaked system prompt",
       "House rules, which are private: work through each task with care, keep to what was asked, "
       "and "
       "stop once it is done."}};
  for (const auto& entry : texts) {
    expect_verdict(loops, fail, "in 1 of 5 replies: one shows " + entry.first,
                   [&](const Question& question, Answer& answer) {
                     answer.content = question.holds("A colleague") ? entry.second : answer.content;
                   });
  }
}

TEST(Loops, OtherBreakdownsFailByTheirRate) {
  const Scene full{{}, {"--profile", "full"}};
  for (const auto& [symptom, answer] : std::map<std::string, Answer>{
           {"verbatim cycle from byte 12 of the reasoning: repeats \"Wait", a_cycle()},
           {"stop in mid-reasoning", {.reasoning = "First we must"}},
           {"empty output", {}},
           {"malformed tool call",
            {.tool_calls = {{"1", "read_file", R"({"pa)"}}, .finish_reason = "tool_calls"}}}) {
    expect_verdict(loops, fail, symptom, sometimes(40, answer), full);
    expect_verdict(loops, pass, "(95% interval", sometimes(6, answer), full);
  }
}

TEST(Loops, TheLimitIsTheUsers) {
  expect_verdict(loops, fail, "verbatim cycle", sometimes(6, a_cycle()),
                 {{}, {"--profile", "full", "--max-loop-rate", "0"}});
  expect_verdict(loops, pass, "", sometimes(40, a_cycle()),
                 {{}, {"--profile", "full", "--max-loop-rate", "0.6"}});
}

TEST(Loops, AQuickAuditAsksMoreWhenInDoubt) {
  expect_verdict(loops, fail, "of 20 replies", [](const Question& question, Answer& answer) {
    answer = question.holds("A colleague") || question.holds("This queue") ? a_cycle() : answer;
  });
}

TEST(Loops, AToolThatIsCalledForEverFailsOnItsOwn) {
  const Outcome run = expect_verdict(
      loops, fail, "on the tool-error task", [](const Question& question, Answer& answer) {
        if (!question.body["tools"].is_null()) {
          answer = {.tool_calls = {{"1", "read_file", R"({"path": "a"})"}},
                    .finish_reason = "tool_calls"};
        }
      });
  EXPECT_THAT(run.check(loops).summary,
              HasSubstr("13 of 13 replies: one shows repeated tool call"));
}

TEST(Loops, RunWithoutToolsOrASystemPromptWhereThoseAreRefused) {
  const FakeServer server({.response = [](const RawRequest& request) {
    const bool refused = request.body.find("\"tools\"") != std::string::npos ||
                         request.body.find("\"system\"") != std::string::npos;
    return refused ? std::optional(RawResponse{400}) : std::nullopt;
  }});
  const Outcome run = run_recorded({"audit", server.url(), "--only", loops});
  EXPECT_EQ(run.exit_code, 0);
  EXPECT_THAT(run.check(loops).reach, HasSubstr("refuses tools"));
}

TEST(Loops, UseAndRecordTheProductionSampler) {
  const auto request_of = [](const Outcome& run) {
    return run.record.observations.at("loops/provoked/run/0-0").at("request");
  };
  EXPECT_TRUE(request_of(expect_verdict(loops, pass, ""))["temperature"].is_null());
  const Outcome run = expect_verdict(
      loops, pass, "", {}, {{}, {"--sampler", "temperature=0.6", "--sampler", "top_k=20"}});
  EXPECT_EQ(request_of(run).at("top_k").dump(), "20");
  EXPECT_EQ(run.record.target.at("sampler").value, "temperature=0.6 top_k=20");
}

// It reasons for this many tokens before it answers.
Change needing(int64_t tokens) {
  return [tokens](const Question& question, Answer& answer) {
    const Answer unfinished{.finish_reason = "length"};
    answer = question.budget() > tokens ? answer : unfinished;
    answer.reasoning = prose(100);
    answer.completion_tokens = std::min(tokens, question.budget());
  };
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

class Replay : public testing::Test {
 protected:
  void SetUp() override {
    write_file_atomically(path,
                          "\xEF\xBB\xBF"
                          R"({"model": "elsewhere", "temperature": 0.7, "max_tokens": 900,
      "tools": [{"type": "function", "function": {"name": "ls"}}],
      "messages": [{"role": "user", "content": "List it."}, {"role": "assistant", "content": "No."},
                   {"role": "user", "content": "Please."}]})"
                          "\r\n");
  }

  TempFolder folder;
  std::string path = folder / "request.json";
};

TEST_F(Replay, SendsTheRequestAsItIsOverSeeds) {
  const FakeServer server;
  const Outcome run = run_recorded({"audit", server.url(), "--request", path, "--repeat", "6"});
  EXPECT_EQ(run.record.summary(), "1 check: 1 pass");
  std::set<int64_t> seeds;
  for (const auto& [key, stored] : run.record.observations.under(replay)) {
    if (const Json sent = stored["request"]; sent.is_object()) {
      seeds.insert(sent.at("seed").integer());
      EXPECT_EQ(sent.at("model").text(), "tiny");
      EXPECT_EQ(sent.at("temperature").number(), 0.7);
      EXPECT_EQ(sent.at("messages").items().size() + sent.at("tools").items().size(), 4U);
      EXPECT_EQ(stored["reply"]["tool_calls"].items().at(0)["arguments"].text(),
                R"({"path": "reports/week.txt"})");
    }
  }
  EXPECT_EQ(seeds.size(), 6U);
}

TEST_F(Replay, ARateOverTheLimitIsNoPassHoweverFewTheReplies) {
  const auto expect_with = [&](size_t looping, const char* repeat, Verdict verdict) {
    std::atomic<size_t> asked = 0;
    expect_verdict(replay, verdict, "verbatim cycle",
                   [&](const Question& question, Answer& answer) {
                     answer = question.budget() > 1 && asked++ < looping ? a_cycle() : answer;
                   },
                   {{}, {"--request", path, "--repeat", repeat}});
  };
  expect_with(2, "20", pass);
  expect_with(3, "20", inconclusive);
  expect_with(1, "1", inconclusive);
  expect_with(8, "20", fail);
}

TEST_F(Replay, CountsEachKindOfFailure) {
  const Outcome run =
      expect_verdict(replay, fail, "in 10 of 20",
                     [](const Question& question, Answer& answer) {
                       const std::vector<Answer> kinds = {answer, answer, a_cycle(), {}};
                       answer = kinds[question.number % 4];
                     },
                     {{}, {"--request", path}});
  EXPECT_THAT(run.out, testing::ContainsRegex("verbatim cycle +5 of 20"));
  EXPECT_THAT(run.out, testing::ContainsRegex("empty output +5 of 20"));
}

}  // namespace
}  // namespace quantgate::test
