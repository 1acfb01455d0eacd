#include <gmock/gmock.h>

#include <atomic>
#include <set>

#include "core/files.hpp"
#include "tests/support/auditing.hpp"

namespace quantgate::test {
namespace {

using enum Verdict;
constexpr const char* replay = "replay/request";

Answer a_cycle() {
  return {.reasoning = "Let me see. " + repeated("Wait, the lock is taken twice. ", 30),
          .finish_reason = "length"};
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
