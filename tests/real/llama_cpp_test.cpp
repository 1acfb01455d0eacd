#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>

#include "core/files.hpp"
#include "core/text.hpp"
#include "tests/support/product.hpp"
#include "tests/support/real_engine.hpp"
#include "tests/support/viewers.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

void wait_for_progress(const Process& audit, const std::string& check) {
  wait_until([&] { return audit.stderr_so_far().find(check) != std::string::npos; },
             "the audit reaches " + check);
}

TEST(RealServer, PassesWhenHealthy) {
  const RealServer server({"--ctx-size", "8192", "--parallel", "4", "--metrics", "-lv", "4"});
  const Outcome run = run_recorded({"audit", server.url(), "--needle-tokens", "700", "--max-tokens",
                                    "128", "--drift-tokens", "1", "--drift-rounds", "1",
                                    "--server-log", server.log(), "--expect", "kv_dtype=f16"});
  EXPECT_EQ(run.record.summary(), "27 checks: 18 pass, 2 measured, 7 skipped") << run.out;
  EXPECT_EQ(run.record.target.at("context_tokens").value, "2048");
  EXPECT_EQ(run.record.target.at("engine").value, "llama.cpp");
  EXPECT_NEAR(run.check("needle/recall").metrics.at("prompt_tokens"), 700, 14);
  const Json token =
      run.record.observations.at("determinism/greedy/0/0")["reply"]["tokens"].items().at(0);
  EXPECT_EQ(token.at("top").items().size(), 5U);
}

// The model is too weak for some of them.
TEST(RealServer, TheOtherChecksRaiseNoAlarm) {
  const RealServer server({"--ctx-size", "4096", "--parallel", "2"});
  const TempFolder folder;
  write_file_atomically(
      folder / "request.json",
      R"({"max_tokens": 40, "messages": [{"role": "user", "content": "Name a colour."}]})");
  const Outcome run = run_recorded({"audit",           server.url(),
                                    "--needle-tokens", "300",
                                    "--max-tokens",    "48",
                                    "--concurrency",   "3",
                                    "--soak",          "8",
                                    "--request",       folder / "request.json",
                                    "--repeat",        "4",
                                    "--only",          "needle/multi-*",
                                    "--only",          "needle/chained",
                                    "--only",          "speed/sweep",
                                    "--only",          "soak/*",
                                    "--only",          "replay/*"});
  EXPECT_THAT(run.exit_code, testing::AnyOf(0, 3)) << run.out;
  EXPECT_THAT(run.check("speed/sweep").summary, HasSubstr("from 3 on, requests were queued"));
  EXPECT_EQ(run.check("soak/conversations").verdict, Verdict::pass) << run.out;
  EXPECT_EQ(run.check("replay/request").verdict, Verdict::pass) << run.out;
}

TEST(RealServer, SolvesSomeOfThePacksAndIsSeenToDropTools) {
  const RealServer server({"--ctx-size", "16384", "--parallel", "4"});
  // This model does loop on some of these, as the requests beside them tip it.
  const Outcome run = run_recorded({"audit", server.url(), "--scenarios", "20", "--max-tokens",
                                    "96", "--max-loop-rate", "0.99"});
  EXPECT_EQ(run.record.summary(), "8 checks: 6 measured, 2 skipped") << run.out;
  EXPECT_THAT(run.check("pack/agent").summary, HasSubstr("drops tools"));
  double passed = 0;
  for (const CheckRow& row : run.record.checks) {
    passed += row.judgement.metrics.contains("passed") ? row.judgement.metrics.at("passed") : 0;
  }
  EXPECT_THAT(passed, testing::AllOf(testing::Ge(1), testing::Le(8))) << run.out;

  const Outcome buried = run_recorded({"audit", server.url(), "--scenarios", "30", "--context",
                                       "1200", "--max-tokens", "4", "--only", "pack/reasonmath"});
  EXPECT_NEAR(buried.check("pack/reasonmath").metrics.at("median_prompt_tokens"), 1350, 150);
}

TEST(RealServer, ItsDraftsAreCountedAndItsCacheTypeIsChecked) {
  const RealServer server({"--spec-type", "ngram-simple", "--spec-ngram-simple-size-n", "3",
                           "--cache-type-k", "q8_0", "--cache-type-v", "q8_0", "-lv", "4"});
  const auto expecting = [&](const char* setting) {
    return run_recorded({"audit", server.url(), "--only", "speculation/*", "--server-log",
                         server.log(), "--expect", setting});
  };
  EXPECT_THAT(expecting("kv_dtype=q4_0").err, HasSubstr("--server-log says q8_0"));
  const Outcome run = expecting("speculation=ngram-simple");
  EXPECT_EQ(run.exit_code, 0) << run.out << run.err;
}

TEST(RealServer, ARouterTellsOfTheModelThatIsAskedForAndInitStartsItAgain) {
  const TempFolder folder;
  std::filesystem::create_directory(folder / "models");
  std::filesystem::create_symlink(served_model(), folder / "models/first.gguf");
  std::filesystem::create_symlink(served_model(), folder / "models/second.gguf");
  const RealServer router(
      {"--models-dir", folder / "models", "--parallel", "2", "--metrics", "-lv", "4"});
  const Outcome run =
      run_recorded({"audit", router.url(), "--model", "second", "--only", "termination/short*",
                    "--server-log", router.log(), "--expect", "context_tokens=1024", "--expect",
                    "slots=2", "--expect", "kv_dtype=f16"});
  EXPECT_EQ(run.exit_code, 0) << run.out << run.err;
  EXPECT_GT(
      run.record.observations.at("termination/short-answers/watch/0")["after"]["tokens"].number(),
      0);

  const std::string path = folder / "gate.toml";
  ASSERT_EQ(run_quantgate({"init", router.url(), "--model", "first", "--out", path}).exit_code, 0);
  const std::string text = read_file(path);
  EXPECT_THAT(text, testing::ContainsRegex("\nreference = \".*first.gguf\""));
  std::string paired = replace_all(text, "# [baseline]\n# ", "[baseline]\n");
  for (const char* key : {"\nreference = ", "\npython = ", "\nchecks = "}) {
    paired = replace_all(paired, key, "\n# ");
  }
  write_file_atomically(path, "checks = ['termination/short*']\n" + paired);
  const Outcome gate = run_recorded({"gate", path});
  EXPECT_THAT(to_json(gate.record).dump(), HasSubstr("kv_dtype: f16 -> q8_0")) << gate.out << text;
}

TEST(RealServer, FailsWhenItFloodsAndTheScriptReproducesIt) {
  const TempFolder folder;
  const RealServer server({"--grammar", R"(root ::= "!" root)"});
  const Outcome run =
      run_recorded({"audit", server.url(), "--only", "termination/short*", "--max-tokens", "80",
                    "--report", "bug-report=" + folder / "bug"});
  EXPECT_EQ(run.exit_code, 1);
  EXPECT_THAT(run.check("termination/short-answers").summary, HasSubstr(R"(repeats "!")"));
  const auto script_on = [&](const RealServer& asked) {
    return run_program({"python3", "-IS", folder / "bug/reproduce.py", asked.url()});
  };
  EXPECT_THAT(script_on(server).out, HasSubstr("REPRODUCED in 3 of 3"));
  EXPECT_THAT(script_on(RealServer()).out, HasSubstr("not reproduced"));
  EXPECT_THAT(read_file(folder / "bug/issue.md"), HasSubstr("### Name and Version"));
}

TEST(RealServer, LosesNeedlesWithAWrongRopeBase) {
  const RealServer server({"--rope-freq-base", "2000"});
  const Outcome run =
      run_recorded({"audit", server.url(), "--only", "needle/recall", "--needle-tokens", "900",
                    "--max-tokens", "24", "--shrink", "0"});
  EXPECT_EQ(run.exit_code, 1) << run.out;
  EXPECT_THAT(run.check("needle/recall").summary, HasSubstr("recall is lost with length"));
}

TEST(RealServer, ItsRefusalsAreExplained) {
  const RealServer server({"--api-key", "sk-local-test"});
  const Environment with_key = {{"KEY", "sk-local-test"}};
  const auto expect_error = [](const Outcome& run, const std::string& says) {
    EXPECT_EQ(run.exit_code, 4);
    EXPECT_THAT(run.err + run.record.checks.back().judgement.summary, HasSubstr(says));
  };
  expect_error(run_recorded({"audit", server.url()}), "wants an API key");
  expect_error(
      run_recorded({"audit", server.url(), "--model", "other", "--api-key-env", "KEY"}, with_key),
      "one of: SmolLM2-135M-Instruct-Q8_0.gguf");
  expect_error(run_recorded({"audit", server.url(), "--only", "needle/recall", "--needle-tokens",
                             "9000", "--api-key-env", "KEY"},
                            with_key),
               "lower --needle-tokens");
}

TEST(RealServer, AnInterruptedAuditIsFinished) {
  const RealServer server;
  const TempFolder folder;
  const std::string path = folder / "run.json";
  Process audit(quantgate_command({"audit", server.url(), "--only", "termination/short*", "--only",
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
