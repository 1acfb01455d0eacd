// `quantgate gate`, launching toy servers.

#include <gmock/gmock.h>

#include <atomic>
#include <csignal>
#include <filesystem>

#include "core/files.hpp"
#include "core/text.hpp"
#include "tests/support/gating.hpp"
#include "tests/support/toy_model.hpp"

namespace quantgate::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

TEST_F(Gate, AMatrixNamesThePairOfKnobsThatItsFailuresFollow) {
  write(R"(env = { TOY_FAULT = "yes" }
[baseline]
[matrix.kv]
bf16 = {}
fp8 = { args = "fp8", expect = { kv_dtype = "fp8" }, flags = ["--max-kl", "0.03"] }
nvfp4 = { args = "nvfp4", flags = ["--max-kl", "0.15"] }
[matrix.drafts]
off = {}
on = { args = "drafts" }
)");
  const Outcome run = run_recorded({"gate", path}, environment);
  EXPECT_EQ(run.record.summary(), "7 checks: 1 fail, 4 pass, 2 measured") << run.out << run.err;
  EXPECT_THAT(run.out, HasSubstr("the failures follow drafts=on together with kv=nvfp4"));
  EXPECT_THAT(run.out, ContainsRegex("nvfp4\\+on +fail .* stored-values"));
  EXPECT_EQ(boots(), 6U);
  EXPECT_EQ(record_from_json(run.record.observations.at("arm/nvfp4+off").at("run")).verdict(),
            Verdict::pass);
}

TEST_F(Gate, SamplersNeedNoRestartAndInheritNoVerdict) {
  write(R"([baseline]
[matrix.sampler]
greedy = {}
warm = { sampler = { temperature = 0.6 } }
[matrix.kv]
fp8 = { args = "fp8", flags = ["--max-kl", "0.03"] }
)");
  const Outcome run = run_recorded({"gate", path}, environment);
  EXPECT_EQ(boots(), 2U);
  EXPECT_EQ(run.check("arm/greedy+fp8").verdict, Verdict::pass) << run.out;
  EXPECT_THAT(run.check("arm/warm+fp8").summary, HasSubstr("outcomes only"));
  EXPECT_EQ(run.exit_code, 3);
}

TEST_F(Gate, ABootFailureIsThatArmsErrorAndAResumedGateRunsOnlyIt) {
  const std::string broken = R"([[candidate]]
name = "broken"
launch = "echo out of memory with $HF_TOKEN; test -f mended && exec $TOY {port} drafts"
env = { HF_TOKEN = "hf_verysecret" }
[[candidate]]
name = "fp8"
args = "fp8"
flags = ["--max-kl", "0.03"]
[baseline]
)";
  const std::string out = folder / "run.json";
  const Finished first = run_quantgate({"gate", write(broken), "--out", out}, environment);
  EXPECT_EQ(first.exit_code, 4);
  EXPECT_THAT(first.out, HasSubstr("exited with code 1"));
  EXPECT_THAT(first.out, HasSubstr("out of memory with [redacted]"));
  EXPECT_THAT(read_file(out), Not(HasSubstr("verysecret")));
  EXPECT_EQ(boots(), 2U);

  write(replace_all(broken, "args = \"fp8\"", "args = \"nvfp4\""));
  EXPECT_THAT(run_quantgate({"gate", "--resume", out}, environment).err,
              HasSubstr("arm/fp8 has changed"));
  write(broken);
  write_file_atomically(folder / "mended", "");
  std::filesystem::remove_all(folder / "gate-runs");
  const Finished second = run_quantgate({"gate", "--resume", out}, environment);
  EXPECT_EQ(second.exit_code, 0) << second.out << second.err;
  EXPECT_EQ(boots(), 2U);
  EXPECT_THAT(second.out, HasSubstr("Arms: no arm fails\n"));
}

TEST_F(Gate, ArmsRunApartAndAreJudgedTogether) {
  write(three_arms);
  const auto arm = [&](const char* name) {
    return run_recorded({"gate", path, "--arm", name}, environment);
  };
  EXPECT_THAT(arm("nvfp4").out, HasSubstr("--arm baseline"));
  EXPECT_EQ(arm("baseline").exit_code, 0);
  const Outcome early = arm("nvfp4");
  EXPECT_EQ(early.exit_code, 3);
  EXPECT_THAT(early.check("arm/nvfp4").summary, HasSubstr("Its controls have not run"));
  EXPECT_EQ(run_recorded({"gate", path, "--judge"}).exit_code, 4);
  EXPECT_EQ(arm("fp8").exit_code, 0);
  const Outcome judged = run_recorded({"gate", path, "--judge"});
  EXPECT_THAT(judged.check("arm/nvfp4").summary, HasSubstr("predicts for nvfp4")) << judged.out;
  EXPECT_EQ(boots(), 3U);
}

TEST_F(Gate, AChangeThatDoesNotShowIsAnError) {
  write(R"([baseline]
[[candidate]]
name = "ignored"
env = { KV_DTYPE = "fp8" }
[[candidate]]
name = "wrong"
args = "fp8"
expect = { kv_dtype = "nvfp4" }
[[candidate]]
name = "slow"
launch = "sleep 60 # {port}"
boot_seconds = 1
)");
  const Outcome run = run_recorded({"gate", path}, environment);
  EXPECT_EQ(run.exit_code, 4);
  EXPECT_THAT(run.check("arm/ignored").summary, HasSubstr("the same configuration"));
  EXPECT_THAT(run.check("arm/wrong").summary, HasSubstr("says fp8"));
  EXPECT_THAT(run.check("arm/slow").summary, HasSubstr("not ready in 1 s"));
}

TEST_F(Gate, AServerThatItDidNotStartIsUsedOrRefusedAndNeverTouched) {
  const auto theirs = ToyModel().serve();
  write(replace_all(R"([baseline]
url = "URL"
[[candidate]]
url = "URL"
launch = "$TOY 1 fp8"
)",
                    "URL", theirs->url()));
  const Outcome run = run_recorded({"gate", path}, environment);
  EXPECT_EQ(run.check("arm/baseline").verdict, Verdict::measured);
  EXPECT_THAT(run.check("arm/candidate").summary, HasSubstr("that the gate did not start"));
  EXPECT_EQ(run_quantgate({"audit", theirs->url(), "--only", "termination/short*"}).exit_code, 0);
}

TEST_F(Gate, ItMeansToFillTheCacheOfAServerThatItStartedAndOfNoOther) {
  const auto theirs = ToyModel().serve();
  const auto summary_with = [&](const std::string& server) {
    write_file_atomically(path, "checks = ['traffic/full-cache']\n[baseline]\n" + server +
                                    "\n[[candidate]]\n" + "launch = '$TOY {port} fp8'");
    run_quantgate({"gate", path, "--arm", "baseline"}, environment);
    return read_file(folder / "gate-runs/baseline.json");
  };
  EXPECT_THAT(summary_with("url = '" + theirs->url() + "'"), HasSubstr("give --fill-cache"));
  EXPECT_THAT(summary_with("launch = '$TOY {port}'"), HasSubstr("tokens went to a pool of 1000"));
}

TEST_F(Gate, ServersEndWithTheirDaemonsHoweverTheGateEnds) {
  write(R"([baseline]
launch = "(setsid sleep 600 & echo $! > daemon); echo $$ > server; exec sleep 600 # {port}"
teardown = "touch torn-down"
[[candidate]]
)");
  for (const int signal : {SIGINT, SIGKILL}) {
    Process gate(quantgate_command({"gate", path, "--out", folder / std::to_string(signal)}),
                 environment);
    wait_until(
        [&] {
          return std::filesystem::exists(folder / "server") &&
                 !read_file(folder / "server").empty();
        },
        "the server starts");
    ASSERT_TRUE(is_alive("daemon"));
    gate.signal(signal);
    EXPECT_EQ(gate.wait().exit_code, signal == SIGINT ? 3 : 128 + SIGKILL);
    if (signal == SIGKILL) {
      wait_until([&] { return !is_alive("daemon") && !is_alive("server"); },
                 "the keeper ends them");
    }
    EXPECT_FALSE(is_alive("daemon") || is_alive("server"));
    EXPECT_TRUE(std::filesystem::remove(folder / "torn-down"));
    std::filesystem::remove(folder / "server");
  }
}

TEST_F(Gate, AStepWithFlagsRunsForEachServer) {
  const std::string step = R"([[step]]
command = ["probe", "--backend", "emulated", "--only", "attention/bf16/accuracy",
           "--model", ")" + fixture_path("layers/dense.json") +
                           R"(", "--engine-args", "{flags}"]
)";
  const std::string arms = R"([server]
launch = "docker run --rm vllm/vllm-openai:v1 model --port {port} {args} 2>&1 | tee log"
[baseline]
[[candidate]]
args = "--block-size 64"
)";
  write_file_atomically(path, step + arms);
  EXPECT_THAT(run_quantgate({"gate", path, "--dry-run"}).out,
              ContainsRegex("step probe-baseline\n.* '--port 8000'\n"
                            "step probe-candidate\n.* '--port 8000 --block-size 64'\n"));
  const Outcome run = run_recorded({"gate", path, "--only", "step/*"}, environment);
  EXPECT_THAT(run.record.observations.at("step/probe-candidate").dump(), HasSubstr("pages of 64"));
  EXPECT_THAT(run.record.observations.at("step/probe-baseline").dump(),
              Not(HasSubstr("heads of 64, pages of 64")));

  expect_refusal(header + (three_arms + step), "the launch of baseline has none of these");
  expect_refusal(
      replace_all(step, "\"--model", R"("--python", "docker exec -i c python3", "--model)") +
          replace_all(arms, "--rm", "--env KNOB") + "env = { KNOB = '1' }\n",
      "add --env KNOB to its --python");
  expect_refusal(step + replace_all(arms, "--rm", "-e VLLM_X=1"), "sets VLLM_X=1, without which");
}

TEST_F(Gate, AFailedStepComesBeforeAnyBoot) {
  write(three_arms + std::string(R"([[step]]
command = ["probe", "--backend", "emulated", "--plant", "scale-swizzle", "--only", "kv-write/nvfp4/scale-map"]
)"));
  const Outcome run = run_recorded({"gate", path}, environment);
  EXPECT_EQ(run.record.summary(), "5 checks: 1 fail, 4 skipped") << run.out;
  EXPECT_EQ(run.check("step/probe").evidence.cause, "v-scale-swizzle");
  EXPECT_FALSE(std::filesystem::exists(folder / "boots"));
}

TEST_F(Gate, MistakesInTheFileAreFoundBeforeAnyBoot) {
  const std::string good = header + std::string(three_arms);
  expect_refusal(good + "lanch = 'x'",
                 "gate.toml:16: there is no key 'lanch' in candidate; did you mean 'launch'?");
  expect_refusal(replace_all(good, "{ kv_dtype", "{ kv_type"), "did you mean 'kv_dtype'?");
  expect_refusal(good + "flags = ['--max-token', '9']", "for nvfp4");
  expect_refusal("max_ratio = 0.3" + good, "above 1");
  expect_refusal(replace_all(good, "drift/*", "needles/*"), "matches no check");
  expect_refusal(good + "env = { A = '${NOT_SET}' }", "not set");
  expect_refusal(replace_all(good, "\"nvfp4\"\nargs", "\"../up\"\nargs"), "cannot be a name");
  expect_refusal(replace_all(good, "\"nvfp4\"\nargs", "\"fp8\"\nargs"), "two arms are called fp8");
  expect_refusal(good + "args = ", "gate.toml:16:");
  expect_refusal(header + std::string("[baseline]"), "nothing to judge");
  expect_refusal("[baseline]\n[[candidate]]", "nothing says where baseline is");
  expect_refusal(repeated("a.", 100'000) + "a = 1", "dots");
  EXPECT_FALSE(std::filesystem::exists(folder / "boots"));
}

TEST_F(Gate, ADryRunListsTheArmsOfAFileFromWindows) {
  write_file_atomically(
      path, "\xEF\xBB\xBF" + replace_all(header + std::string(three_arms), "\n", "\r\n"));
  const Finished run = run_quantgate({"gate", path, "--dry-run"});
  EXPECT_THAT(run.out, HasSubstr("{port} nvfp4\n"));
  EXPECT_THAT(run.out,
              ContainsRegex("3 arms, 3 boots: about [0-9]+ prompt and 10080 output tokens"));
  EXPECT_FALSE(std::filesystem::exists(folder / "boots"));
}

TEST_F(Gate, AKvDtypeGoesIntoTheCommandAndBringsItsControlOnlyIfNeeded) {
  const std::string arms = R"(args = "{kv_dtype}"
[baseline]
kv_dtype = "bf16"
[[control]]
kv_dtype = "fp8"
if_needed = true
[[candidate]]
kv_dtype = )";
  EXPECT_EQ(run_recorded({"gate", write(arms + "'fp8'" + with_a_budget)}, environment).exit_code,
            0);
  EXPECT_EQ(boots(), 2U);
  const Outcome narrow = run_recorded({"gate", write(arms + "'nvfp4'")}, environment);
  EXPECT_THAT(narrow.check("arm/candidate").summary, HasSubstr("predicts for nvfp4"));
  EXPECT_EQ(boots(), 5U);
  EXPECT_THAT(narrow.out, ContainsRegex("candidate +inconclusive .* 3.56x"));

  const std::string ignored = replace_all(arms, R"("{kv_dtype}")", R"("2>{kv_dtype}")") + "'fp8'";
  EXPECT_THAT(run_recorded({"gate", write(ignored)}, environment).check("arm/candidate").summary,
              HasSubstr("GET /metrics says bf16"));
  expect_refusal(header + arms + "'fp8; reboot'", "cannot be a name");
  expect_refusal(std::string(header) + "[baseline]\nkv_dtype = 'fp8'", "no place for it");
  expect_refusal(std::string(header) + "args = '{kv_dtype}'\n[baseline]", "and no kv_dtype");
}

TEST_F(Gate, WithAReferenceItNeedsNoBaselineAndRefusesWhatWouldNeedOne) {
  const std::string arms = "\n[server]\nlaunch = '$TOY {port}'\n[[candidate]]\n";
  const std::string reference = "reference = '" + folder / "" + "'\n";
  write_file_atomically(path, reference + "checks = ['reference/*']" + arms);
  const Finished run = run_quantgate({"gate", path, "--dry-run"});
  EXPECT_THAT(run.out, HasSubstr("1 arm, 1 boot")) << run.err;
  expect_refusal(reference + "max_kl = 0.1" + arms, "max_kl needs a baseline");
  expect_refusal(reference + arms + "[[control]]\nargs = 'fp8'", "a reference and no control");
  expect_refusal("reference = '/no/such/model'" + arms, "there is no model at");
}

TEST_F(Gate, ItsServersAreReachedPastAProxy) {
  std::atomic<int> asked = 0;
  const FakeServer proxy({.response = [&](const RawRequest&) {
    ++asked;
    return RawResponse{503};
  }});
  Environment proxied = environment;
  proxied.insert({{"http_proxy", proxy.url()}, {"ALL_PROXY", proxy.url()}});
  const Outcome run =
      run_recorded({"gate", write("[baseline]\n[[candidate]]\nargs = 'drafts'")}, proxied);
  EXPECT_EQ(run.exit_code, 0) << run.out;
  EXPECT_EQ(asked, 0);
}

TEST_F(Gate, TheExamplesAreValid) {
  for (const std::string name : {"vllm", "sglang"}) {
    const Finished run =
        run_quantgate({"gate", source_path("examples/" + name + ".toml"), "--dry-run"},
                      {{"MODEL", folder / ""}, {"IMAGE", "engine"}});
    EXPECT_EQ(run.exit_code, 0) << run.err;
  }
}

}  // namespace
}  // namespace quantgate::test
