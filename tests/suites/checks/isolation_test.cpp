#include <gmock/gmock.h>

#include <mutex>

#include "tests/support/auditing.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using enum Verdict;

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

TEST(Isolation, ALeakFailsInAToolCallToo) {
  expect_verdict("isolation/concurrent", fail, "another request's code",
                 [](const Question& question, Answer& answer) {
                   const Json note = Json::Object{{"code", needle_in(a_neighbour(question))}};
                   answer.tool_calls = {{"1", "note", note.dump()}};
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

}  // namespace
}  // namespace quantgate::test
