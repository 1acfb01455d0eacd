#include <fmt/core.h>
#include <gmock/gmock.h>

#include <atomic>
#include <mutex>
#include <set>

#include "core/files.hpp"
#include "core/text.hpp"
#include "tests/support/auditing.hpp"
#include "tests/support/bug_reporting.hpp"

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
      "tools": [{"type": "function", "function": {"name": "read_file"}}],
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
      seeds.insert(sent["seed"].if_integer().value_or(0));
      EXPECT_EQ(sent.at("stream"), Json(false));
      EXPECT_EQ(sent.at("model").text(), "tiny");
      EXPECT_EQ(sent.at("temperature").number(), 0.7);
      EXPECT_EQ(sent.at("messages").items().size() + sent.at("tools").items().size(), 4U);
      EXPECT_EQ(stored["reply"]["tool_calls"].items().at(0)["arguments"].text(),
                R"({"path": "reports/week.txt"})");
    }
  }
  EXPECT_EQ(seeds.size(), 4U) << "three have none, as it was captured";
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

TEST_F(Replay, UnseededRepliesAreOneTrialOnlyIfAllThatTheyWroteIsTheSame) {
  const auto expect_with = [&](bool calls_differ, Verdict verdict) {
    expect_verdict(replay, verdict, "in 10 of 20",
                   [&](const Question& question, Answer& answer) {
                     if (question.body["seed"].is_null()) {
                       const std::string id = std::to_string(question.number);
                       answer.tool_calls = {{id, "read_file", calls_differ ? "{" + id : "{"}};
                     }
                   },
                   {{}, {"--request", path, "--shrink", "0"}});
  };
  expect_with(true, fail);
  expect_with(false, inconclusive);
}

TEST_F(Replay, HoldsEveryChoiceToWhatTheRequestLaysDown) {
  const std::string hi = R"({"messages": [{"role": "user", "content": "Hi"}], )";
  const std::string schema = R"({"type": "object", "required": ["a"]})";
  const std::vector<std::tuple<std::string, Answer, std::string>> rows = {
      {R"("n": 2, "stream": true})",
       {.content = "Hello.", .second_choice = "Hello.<|im_end|>"},
       "leaked special token"},
      {R"("stop": "END"})", {.content = "Hello. END"}, "ignored stop"},
      {R"("response_format": {"type": "json_object"}})", {.content = "Hello."}, "broken schema"},
      {R"("response_format": {"type": "json_schema", "json_schema": {"schema": )" + schema + "}}}",
       {.content = "{}"},
       "broken schema"},
      {R"("tools": [{"function": {"name": "f", "parameters": )" + schema + "}}]}",
       {.tool_calls = {{"1", "f", "{}"}}},
       "invalid tool arguments"},
      {R"("logprobs": true, "top_logprobs": 2})",
       {.content = "Hello.", .best = NAN},
       "not a number"}};
  for (const auto& [fields, answer, says] : rows) {
    write_file_atomically(path, hi + fields);
    expect_verdict(replay, fail, says, replying(answer),
                   {{}, {"--request", path, "--shrink", "0"}});
  }
}

TEST_F(Replay, KeepsTheOrderOfASchemasKeys) {
  const std::string format = R"({"json_schema": {"schema": {"properties": {"z": {}, "a": {}}}}})";
  write_file_atomically(
      path, R"({"body": {"messages": [{"role": "user", "content": "Hi"}], "response_format": )" +
                format + "}}");
  std::atomic<size_t> as_written = 0;
  const FakeServer server({.response = [&](const RawRequest& request) {
    as_written += request.body.find(format) != std::string::npos ? 1 : 0;
    return std::nullopt;
  }});
  run_recorded({"audit", server.url(), "--request", path, "--repeat", "2"});
  EXPECT_EQ(as_written, 2);
}

std::string row_of(const std::vector<std::string>& turns, const std::string& times = "") {
  Json::Array messages;
  for (const std::string& turn : turns) {
    messages.emplace_back(
        Json::Object{{"role", messages.size() % 2 == 0 ? "user" : "assistant"}, {"content", turn}});
  }
  return fmt::format(R"({{{}"request": {{"stream": true, "messages": {}}}}})", times,
                     Json(messages).dump()) +
         "\r\n";
}

std::map<std::string, std::set<std::string>> company_in_replay(const std::string& path) {
  std::mutex mutex;
  std::map<std::string, std::set<std::string>> beside;
  expect_verdict(replay, pass, "0 of 4",
                 [&](const Question& question, Answer&) {
                   const std::scoped_lock lock(mutex);
                   beside[question.prompt] = {question.others.begin(), question.others.end()};
                 },
                 {paced({.gathering = std::chrono::milliseconds(100)}), {"--request", path}});
  return beside;
}

TEST_F(Replay, ManyRequestsKeepTheirConcurrency) {
  const auto at = [](const char* start, const char* end) {
    return fmt::format(
        R"("start_time": "2026-03-01T12:00:{}Z", "end_time": "2026-03-01T12:00:{}Z", )", start,
        end);
  };
  write_file_atomically(path, row_of({"last"}, at("09", "10")) + row_of({"a"}, at("01.5", "03")) +
                                  "\n" + row_of({"b"}, at("02", "04")) +
                                  row_of({"first"}, at("00", "01.25")));
  auto beside = company_in_replay(path);
  EXPECT_THAT(beside["first"], testing::IsEmpty());
  EXPECT_THAT(beside["a"], testing::ElementsAre("b"));
  EXPECT_THAT(beside["last"], testing::IsEmpty());
}

TEST_F(Replay, ATurnWaitsForTheOneBefore) {
  write_file_atomically(path, "[" +
                                  join({row_of({"a"}), row_of({"b"}), row_of({"a", "yes", "a2"}),
                                        row_of({"b", "no", "b2"})},
                                       ",") +
                                  "]");
  auto beside = company_in_replay(path);
  EXPECT_THAT(beside["a"], testing::Contains("b"));
  EXPECT_THAT(beside["a2"], testing::Not(testing::Contains("a")));
  EXPECT_THAT(beside["b2"], testing::Not(testing::Contains("b")));
}

TEST_F(Replay, OneRequestOfManyThatAlwaysLoopsFails) {
  std::string rows;
  for (int i = 1; i <= 30; ++i) {
    rows += row_of({fmt::format("Task {}.", i)});
  }
  write_file_atomically(path, rows);
  expect_verdict(replay, fail, "on request 17 of 30",
                 [](const Question& question, Answer& answer) {
                   answer = question.holds("17") ? a_cycle() : answer;
                 },
                 {{}, {"--request", path}});
}

TEST_F(Replay, ABadRowIsNamedByItsLine) {
  for (const auto& [row, says] : {std::pair{R"({"messages": [{"role")", "line 2"},
                                  {R"({"prompt": "Hi"})", "line 2: it has no \"messages\""},
                                  {"Bad Gateway", "line 2: it is not JSON"},
                                  {R"({"timestamp": "noon", "messages": [1]})", "is no time"}}) {
    write_file_atomically(path, row_of({"a"}) + row + "\n" + row_of({"b"}));
    const Finished run = run_quantgate({"audit", "127.0.0.1:1", "--request", path});
    EXPECT_EQ(run.exit_code, 2);
    EXPECT_THAT(run.err, testing::HasSubstr(says));
  }
}

class CapturedText : public BugReport {
 protected:
  CapturedText() {
    write_file_atomically(
        request,
        R"({"stream": true, "logit_bias": {"5": 1}, "messages": [{"role": "user", "content": "Merge with Zanzibar."}]})");
  }

  std::string whole_report() const {
    std::string all;
    for (const auto& file : std::filesystem::directory_iterator(folder / "bug")) {
      all += read_file(file.path());
    }
    return all;
  }

  std::string request = folder / "request.json";
};

TEST_F(CapturedText, IsReplacedByOursWhereThatShowsTheFault) {
  const FakeServer faulty({.answer = [](const Question& question, Answer& answer) {
    answer =
        question.body["logit_bias"].is_null()
            ? answer
            : Answer{.content = question.prompt + repeated("!", 600), .finish_reason = "length"};
  }});
  const Reproduction found = report({"audit", faulty.url(), "--request", request});
  EXPECT_THAT(found.trigger, testing::StartsWith("token flood only with logit_bias, "));
  EXPECT_THAT(whole_report(), testing::Not(testing::HasSubstr("Zanzibar")));
  expect_script(1, "REPRODUCED", faulty.url());
}

TEST_F(CapturedText, IsLeftOutUnlessTheUserSharesIt) {
  const FakeServer faulty({.answer = [](const Question& question, Answer& answer) {
    const bool fires = question.holds("Zanzibar") && question.body["stream"] == Json(true);
    answer = fires ? Answer{.content = "Zanzibar and on. ", .endless = true} : answer;
  }});
  const Reproduction found = report({"audit", faulty.url(), "--request", request});
  EXPECT_THAT(found.trigger,
              testing::StartsWith("verbatim cycle only with streaming, on some prompts, "));
  EXPECT_THAT(whole_report(), testing::Not(testing::HasSubstr("Zanzibar")));
  EXPECT_THAT(issue(), testing::AllOf(testing::HasSubstr("only with streaming"),
                                      testing::HasSubstr("share-captured")));

  report({"audit", faulty.url(), "--request", request, "--share-captured"});
  EXPECT_THAT(read_file(folder / "bug/case.json"), testing::HasSubstr("Zanzibar"));
  expect_script(1, "REPRODUCED", faulty.url());
}

TEST_F(CapturedText, StaysOutOfAComparisonsReportToo) {
  const auto echo = [](const Question& question, Answer& answer) {
    answer.content = question.holds("Zanzibar") ? question.prompt : answer.content;
  };
  const FakeServer sound({.answer = echo});
  const FakeServer faulty({.answer = replying({.content = "!", .endless = true})});
  run_quantgate({"audit", sound.url(), "--request", request, "--only", "termination/short-answers",
                 "--out", folder / "base.json"});
  const Finished run =
      run_quantgate({"compare", folder / "base.json", faulty.url(), "--keep-going", "--out",
                     folder / "run.json", "--report", "bug-report=" + folder / "bug"});
  EXPECT_EQ(run.exit_code, 1) << run.err;
  EXPECT_THAT(read_file(folder / "run.json"), testing::HasSubstr("Zanzibar"));
  EXPECT_THAT(whole_report(), testing::Not(testing::HasSubstr("Zanzibar")));
}

}  // namespace
}  // namespace quantgate::test
