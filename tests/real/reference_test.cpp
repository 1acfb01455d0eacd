// `--reference` from end to end, on tiny models that transformers decodes through its own cache.

#include <gmock/gmock.h>

#include <filesystem>

#include "core/files.hpp"
#include "core/text.hpp"
#include "tests/support/cpu_engines.hpp"
#include "tests/support/real_engine.hpp"
#include "tests/support/tiny_models.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

class RealReference : public testing::Test {
 protected:
  Outcome audit(const CpuEngine& server, const std::string& model, const Arguments& more = {}) {
    Arguments words = {"audit",       server.url(),     "--only",
                       "reference/*", "--reference",    folder / model,
                       "--python",    kernels_python(), "--reference-tokens",
                       "400",         "--declare",      "kv_dtype=f32"};
    words.insert(words.end(), more.begin(), more.end());
    return run_recorded(words, one_thread);
  }

  static void expect(const Outcome& run, Verdict verdict, const std::string& says) {
    EXPECT_EQ(run.record.verdict(), verdict) << run.out << run.err;
    EXPECT_THAT(run.check("reference/server").summary, HasSubstr(says));
  }

  TempFolder folder;
  Environment one_thread = {{"OMP_NUM_THREADS", "1"}, {"PATH", "/usr/bin:/bin"}};
};

TEST_F(RealReference, AHybridPassesAndOneThatForgetsItsStateIsNamed) {
  write_tiny_models(folder / "", {"qwen3_5_moe"});
  const std::string model = folder / "qwen3_5_moe";
  const CpuEngine healthy = CpuEngine::tiny(model);
  const Outcome sound = audit(healthy, "qwen3_5_moe");
  expect(sound, Verdict::pass, "no fault's fingerprint");
  EXPECT_LT(sound.check("reference/server").metrics.at("kl"), 1e-5);

  const CpuEngine faulty = CpuEngine::tiny(model, "forgets");
  const Outcome run = audit(faulty, "qwen3_5_moe", {"--report", "bug-report=" + folder / "bug"});
  expect(run, Verdict::fail, "The state is lost after prefill");
  EXPECT_EQ(run.check("reference/server").evidence.cause, "recurrent-state");

  const auto reproduce = [&](const Arguments& urls) {
    Arguments command = {kernels_python(), folder / "bug/reproduce.py", model};
    command.insert(command.end(), urls.begin(), urls.end());
    const Finished script = Process(command, one_thread).wait();
    EXPECT_THAT(script.out, HasSubstr("nats a token")) << script.err;
    return script.exit_code;
  };
  EXPECT_EQ(reproduce({}), 1);
  EXPECT_EQ(reproduce({faulty.url()}), 1);
  EXPECT_EQ(reproduce({healthy.url()}), 0);
}

TEST_F(RealReference, AnswersAreScoredLaterWithNoServerAndTheModelElsewhere) {
  write_tiny_models(folder / "", {"llama"});
  const std::string record = folder / "run.json";
  {
    const CpuEngine server = CpuEngine::tiny(folder / "llama");
    const Finished first =
        run_quantgate({"audit", server.url(), "--only", "reference/*", "--reference",
                       folder / "llama", "--against", folder / "llama", "--reference-tokens", "0",
                       "--declare", "kv_dtype=f32", "--score-later", "--out", record});
    EXPECT_EQ(first.exit_code, 4);
    EXPECT_THAT(first.err, HasSubstr("quantgate audit --resume " + record));
  }
  std::filesystem::rename(folder / "llama", folder / "moved");
  const Finished second =
      run_quantgate({"audit", "--resume", record, "--python", kernels_python(), "--reference",
                     folder / "moved", "--against", folder / "moved"},
                    one_thread);
  EXPECT_EQ(second.exit_code, 0) << second.out << second.err;
  const Judgement split = load_record(record).checks.back().judgement;
  EXPECT_EQ(split.metrics.at("weights"), 0);
  EXPECT_LT(std::abs(split.metrics.at("unexplained")), 1e-5);
}

TEST_F(RealReference, AnotherModelOrTokenizerHasItsOwnMessage) {
  write_tiny_models(folder / "", {"llama", "qwen3", "mistral"});
  const CpuEngine server = CpuEngine::tiny(folder / "llama");
  expect(audit(server, "mistral"), Verdict::error, "another tokenizer than the server");
  const Outcome other = audit(server, "qwen3");
  expect(other, Verdict::inconclusive, "another model would look the same");
  EXPECT_EQ(other.check("reference/server").evidence.cause, std::nullopt);
}

TEST_F(RealReference, AServerThatGivesTextAloneOrTokensAloneIsJudged) {
  write_tiny_models(folder / "", {"llama"});
  expect(audit(CpuEngine::tiny(folder / "llama", "plain"), "llama"), Verdict::pass, "");
  expect(audit(CpuEngine::tiny(folder / "llama", "no-logprobs"), "llama"), Verdict::pass, "");
}

TEST_F(RealReference, TheOfferWorksAndAComparisonPassesByIt) {
  write_tiny_models(folder / "", {"llama"});
  const CpuEngine server = CpuEngine::tiny(folder / "llama");
  const std::string base = folder / "base.json";
  const Finished plain = run_quantgate({"audit", server.url(), "--only", "server/preemptions",
                                        "--declare", "kv_dtype=f32", "--out", base});
  const size_t start = plain.out.find("Next, to hold the server to");
  ASSERT_NE(start, std::string::npos) << plain.out;
  const std::string offer = plain.out.substr(plain.out.find("quantgate", start));
  const Finished followed =
      run_in_a_shell(std::string(trim(offer)) + " --reference-tokens 0", one_thread);
  EXPECT_EQ(followed.exit_code, 0) << offer << followed.out << followed.err;

  const Outcome run = run_recorded(
      {"compare", base, server.url(), "--reference", folder / "llama", "--python", kernels_python(),
       "--reference-tokens", "0", "--declare", "kv_dtype=f32", "--only", "reference/*"},
      one_thread);
  expect(run, Verdict::pass, "");
  EXPECT_THAT(run.check("compare/basis").summary, HasSubstr("held to the reference"));
}

}  // namespace
}  // namespace quantgate::test
