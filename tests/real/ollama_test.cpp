// Short forms of bench/real-engines.

#include <gmock/gmock.h>

#include "core/environment.hpp"
#include "core/files.hpp"
#include "core/text.hpp"
#include "tests/support/cpu_engines.hpp"
#include "tests/support/product.hpp"
#include "tests/support/viewers.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

// Its prefill is slow, so this leaves out checks that send requests of no other kind.
Arguments short_audit(const CpuEngine& server) {
  Arguments arguments = split(
      "--needle-tokens 500 --max-tokens 128 --drift-tokens 1 --drift-rounds 1 "
      "--expect kv_dtype=f16 --expect weight_format=q8_0",
      ' ');
  arguments.insert(arguments.begin(), {"audit", server.url(), "--server-log", server.log()});
  for (const char* glob :
       {"termination/short*", "determinism/greedy", "determinism/stream", "needle/recall",
        "isolation/abort", "boundaries/short-prompts", "drift/*"}) {
    arguments.insert(arguments.end(), {"--only", glob});
  }
  return arguments;
}

TEST(RealOllama, PassesTheAuditWhenHealthyAndItsEightBitCacheTheComparison) {
  const TempFolder folder;
  {
    const CpuEngine server = CpuEngine::ollama();
    const Outcome run = run_recorded(short_audit(server));
    EXPECT_EQ(run.exit_code, 0) << run.out << run.err;
    EXPECT_EQ(run.check("determinism/greedy").verdict, Verdict::pass);
    EXPECT_EQ(run.check("boundaries/short-prompts").verdict, Verdict::pass);
    EXPECT_TRUE(run.check("drift/baseline").metrics.contains("noise"));
    EXPECT_THAT(run.check("drift/baseline").evidence.warnings.value(), testing::IsEmpty());
    EXPECT_EQ(run.record.observations.at(
                  "determinism/greedy/0/0")["request"]["options"]["repeat_penalty"],
              Json(1));
    write_file_atomically(folder / "f16.json", to_json(run.record).dump());
  }
  const CpuEngine server =
      CpuEngine::ollama({{"OLLAMA_FLASH_ATTENTION", "1"}, {"OLLAMA_KV_CACHE_TYPE", "q8_0"}});
  const Outcome run =
      run_recorded({"compare", folder / "f16.json", server.url(), "--only", "drift/*",
                    "--server-log", server.log(), "--expect", "kv_dtype=q8_0", "--max-kl", "0.02"});
  EXPECT_EQ(run.record.verdict(), Verdict::pass) << run.out << run.err;
  EXPECT_GT(run.check("drift/cost").metrics.at("kl"), 0.0005);
}

TEST(RealOllama, InitWritesAServerThatStartsWithTheCacheAskedFor) {
  const TempFolder folder;
  const std::string path = folder / "gate.toml";
  const Environment environment = {{"PATH", environment_variable("PATH")}};
  ASSERT_EQ(
      run_quantgate({"init", CpuEngine::ollama().url(), "--out", path}, environment).exit_code, 0);
  const std::string text = read_file(path);
  write_file_atomically(
      path, "checks = ['termination/short*']\n" + text.substr(text.find("# drift_tokens")));
  const Outcome run = run_recorded({"gate", path}, environment);
  EXPECT_THAT(to_json(run.record).dump(), HasSubstr("kv_dtype: f16 -> q8_0")) << run.out << text;
}

TEST(RealOllama, ARequestInItsOwnApiIsShrunkAndReproduced) {
  const TempFolder folder;
  const CpuEngine server = CpuEngine::ollama();
  // It stops at its first word, and so never answers.
  write_file_atomically(folder / "request.json", R"({
    "messages": [{"role": "user", "content": "What is the capital of France?"}],
    "options": {"num_predict": 20, "temperature": 0, "stop": ["The"]}})");
  const Outcome run =
      run_recorded({"audit", server.url(), "--request", folder / "request.json", "--repeat", "6",
                    "--share-captured", "--report", "bug-report=" + folder / "bug"});
  ASSERT_EQ(run.exit_code, 1) << run.out << run.err;
  EXPECT_THAT(read_file(folder / "bug/case.json"), HasSubstr("num_predict"));
  const Finished script = run_program({"python3", "-IS", folder / "bug/reproduce.py", server.url()},
                                      {{"http_proxy", "http://127.0.0.1:1"}});
  EXPECT_THAT(script.out, HasSubstr("REPRODUCED in 3 of 3")) << script.err;
}

}  // namespace
}  // namespace quantgate::test
