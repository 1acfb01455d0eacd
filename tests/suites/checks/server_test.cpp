// Deaths, restarts and preemptions.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <atomic>

#include "tests/support/auditing.hpp"

namespace quantgate::test {
namespace {

using enum Verdict;

constexpr const char* easy = "termination/short-answers";

TEST(Watch, ARestartFailsAndPreemptionsAreCounted) {
  for (const bool restarts : {false, true}) {
    FakeServer server({.answer =
                           [&](const Question& question, Answer&) {
                             if (question.number == 4) {
                               server.alter([&](Totals& totals) {
                                 ++(restarts ? totals.boot : totals.preemptions);
                               });
                             }
                           }},
                      {.name = "vllm"});
    const Outcome run = audit_briefly(server, {"--only", "server/*"});
    EXPECT_EQ(run.check(easy).verdict, restarts ? fail : pass);
    EXPECT_EQ(run.check("server/preemptions").metrics.at("preemptions"), restarts ? 0 : 1);
  }
}

TEST(Watch, ReplicasAreNoRestart) {
  std::atomic<int> scrapes = 0;
  const FakeServer server(
      {.response =
           [&](const RawRequest& request) {
             const RawResponse page{200,
                                    fmt::format("process_start_time_seconds {}\n", ++scrapes % 3)};
             return request.path == "/metrics" ? std::optional(page) : std::nullopt;
           }},
      {.name = "vllm"});
  EXPECT_EQ(run_recorded(with_few_checks({"audit", server.url()})).exit_code, 0);
}

}  // namespace
}  // namespace quantgate::test
