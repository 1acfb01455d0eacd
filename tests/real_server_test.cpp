#include <gmock/gmock.h>

#include <csignal>

#include "tests/support/product.hpp"
#include "tests/support/real_engine.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

void wait_for_progress(const Process& audit, const std::string& check) {
  wait_until([&] { return audit.stderr_so_far().find(check) != std::string::npos; },
             "the audit reaches " + check);
}

TEST(RealServer, PassesWhenHealthy) {
  const RealServer server;
  const Outcome run = run_recorded({"audit", server.url(), "--needle-tokens", "700"});
  EXPECT_EQ(run.record.summary(), "4 checks: 4 pass") << run.out;
  EXPECT_EQ(run.record.target.at("context_tokens").value, "2048");
  EXPECT_NEAR(run.check("needle/recall").metrics.at("prompt_tokens"), 700, 70);
  const Json token =
      run.record.observations.at("determinism/greedy/0/0")["reply"]["tokens"].items().at(0);
  EXPECT_EQ(token.at("top").items().size(), 5U);
}

TEST(RealServer, FailsWhenItFloods) {
  const RealServer server({"--grammar", R"(root ::= "!" root)"});
  const Outcome run =
      run_recorded({"audit", server.url(), "--only", "termination/*", "--max-tokens", "80"});
  EXPECT_EQ(run.exit_code, 1);
  EXPECT_THAT(run.check("termination/short-answers").summary, HasSubstr(R"(repeats "!")"));
}

TEST(RealServer, LosesNeedlesWithAWrongRopeBase) {
  const RealServer server({"--rope-freq-base", "2000"});
  const Outcome run = run_recorded({"audit", server.url(), "--only", "needle/*", "--needle-tokens",
                                    "900", "--max-tokens", "24"});
  EXPECT_EQ(run.exit_code, 1) << run.out;
  EXPECT_THAT(run.check("needle/recall").summary, HasSubstr("recall is lost with length"));
}

TEST(RealServer, ItsRefusalsAreExplained) {
  const RealServer server({"--api-key", "sk-local-test"});
  const Environment with_key = {{"OPENAI_API_KEY", "sk-local-test"}};
  const auto expect_error = [](const Outcome& run, const std::string& says) {
    EXPECT_EQ(run.exit_code, 4);
    EXPECT_THAT(run.err + run.record.checks.back().judgement.summary, HasSubstr(says));
  };
  expect_error(run_recorded({"audit", server.url()}), "wants an API key");
  expect_error(run_recorded({"audit", server.url(), "--model", "other"}, with_key),
               "one of: SmolLM2-135M-Instruct-Q8_0.gguf");
  expect_error(
      run_recorded({"audit", server.url(), "--only", "needle/*", "--needle-tokens", "9000"},
                   with_key),
      "lower --needle-tokens");
}

TEST(RealServer, AnInterruptedAuditIsFinished) {
  const RealServer server;
  const TempFolder folder;
  const std::string path = folder / "run.json";
  Process audit(quantgate_command({"audit", server.url(), "--only", "termination/*", "--only",
                                   "determinism/greedy", "--max-tokens", "48", "--out", path}),
                {});
  wait_for_progress(audit, "determinism/greedy");
  audit.signal(SIGINT);
  EXPECT_EQ(audit.wait().exit_code, 3);
  EXPECT_EQ(run_quantgate({"audit", "--resume", path}).exit_code, 0);
  EXPECT_EQ(load_record(path).summary(), "2 checks: 2 pass");
}

TEST(RealServer, FailsWhenItDies) {
  const RealServer server;
  const TempFolder folder;
  Process audit(quantgate_command({"audit", server.url(), "--out", folder / "run.json"}), {});
  wait_for_progress(audit, "termination/");
  server.kill();
  const Finished run = audit.wait();
  EXPECT_EQ(run.exit_code, 1);
  EXPECT_THAT(run.out, HasSubstr("went away"));
}

}  // namespace
}  // namespace quantgate::test
