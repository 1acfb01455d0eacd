// An arm is served as it is written, or the file is refused; and its secrets stay in the file.

#include <filesystem>

#include "gate/matrix/launch_command.hpp"
#include "runners/process/running_server.hpp"
#include "runners/process/server_process.hpp"
#include "tests/support/gating.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

TEST(LaunchCommand, ArgsAreRefusedWhereAShellWouldNotGiveThemToTheServer) {
  for (const char* launch :
       {"serve --port {port} # a comment", "serve --port {port}\n# a comment", "serve # {args}",
        "serve --port {port} | tee log-{port}", "serve --port {port} &", "serve & wait", "serve;",
        "serve --port 8000 && notify", "serve || true", "{ cd x; serve; }",
        "serve\n  --port {port}", "serve --port {port}\n  {args}", "while true; do serve; done",
        "docker run image bash -lc 'serve --port {port}'"}) {
    EXPECT_NE(why_not_served_as_written({.url = "host:8000", .launch = launch, .args = "--fp8"}),
              "")
        << launch;
  }
  for (const char* args : {"--a # why --b", "--a; --b", "--a && b"}) {
    EXPECT_NE(why_not_served_as_written({.launch = "serve", .args = args}), "") << args;
  }
}

TEST(LaunchCommand, AnyOtherLineIsTaken) {
  for (const char* launch :
       {"serve", "# why\nserve --port {port}", "serve {args} | tee log # why", "cd x && serve",
        "serve --port {port} \\\n  --fast", "serve --port {port} >log 2>&1", "serve &>log",
        "serve --name 'a # b; c' --tag=a#b --n ${#X}", "export PORT={port}; serve",
        "sidecar & serve --port {port}", "docker rm q-{port}; docker run --name q-{port} image",
        R"(sh -c 'exec serve "$@"' sh)", R"(bash run.sh -c "$CONTEXT" --n $(nproc; true))"}) {
    EXPECT_EQ(why_not_served_as_written(
                  {.launch = launch, .args = R"(--config '{"a": "b; c"}' --x "#1")"}),
              "")
        << launch;
  }
}

TEST(LaunchCommand, AVariableMustBePassedIntoAContainer) {
  const auto problem = [](const std::string& launch) {
    return why_not_served_as_written({.launch = launch, .env = {{"VLLM_X", "1"}}});
  };
  EXPECT_THAT(problem("docker run --gpus all image"), HasSubstr("add --env VLLM_X"));
  EXPECT_EQ(problem("docker run -e VLLM_X image") + problem("vllm serve m"), "");
}

TEST(LaunchCommand, AStepMustHaveTheVariablesThatChooseKernels) {
  const std::string in_docker = "probe --python docker run -i --env VLLM_A=1 -e VLLM_B image";
  for (const auto& [launch, kept] : std::map<std::string, std::string>{
           {"docker run --env 'VLLM_A=1' -e VLLM_B image", ""},
           {"docker run --env=VLLM_A=12 image", "VLLM_A=12"},
           {"docker run -e VLLM_C image", "VLLM_C"},
           {"export SGLANG_D=\"on\" && sglang serve", "SGLANG_D=on"},
           {"VLLM_API_KEY=x VLLM_LOGGING_LEVEL=DEBUG vllm serve $VLLM_MODEL", ""}}) {
    EXPECT_EQ(variable_kept_from(in_docker, launch), kept) << launch;
  }
  EXPECT_EQ(variable_kept_from("probe", "docker run -e VLLM_C image"), "");
}

TEST_F(Gate, KeysThatWouldHaveNoEffectAreRefused) {
  const std::string running = "[server]\nurl = '127.0.0.1:1'\n";
  for (const char* arms :
       {"[baseline]\n[matrix.kv]\nfp4 = { args = 'x' }", "[baseline]\n[matrix.kv]\nfp4.env.A = 'x'",
        "args = 'x'\n[baseline]\n[[candidate]]",
        "[baseline]\n[[candidate]]\nrun = 'a'\nargs = 'x'"}) {
    expect_refusal(running + arms, "has args or env and no launch");
  }
  expect_refusal(
      header + std::string("[baseline]\n[matrix.a]\nx.url = 'h:1'\n[matrix.b]\ny.args = 'y'"),
      "has args or env and no launch");
  expect_refusal(
      header + std::string("[baseline]\n[matrix.a]\nx.env.A = '1'\n[matrix.b]\ny.env.A = '2'"),
      "two knobs set env.A");
  expect_refusal(running + "[baseline]\n[[candidate]]\ndeclare = { kv_dtype = 'nvfp4' }",
                 "has the same server as baseline");
  expect_refusal("flags = ['--report', 'a.xml']" + (header + std::string(three_arms)),
                 "for the whole gate");
  expect_refusal("trust_baseline = 'yes'" + (header + std::string(three_arms)),
                 "give true or false");
  EXPECT_FALSE(std::filesystem::exists(folder / "boots"));
}

TEST_F(Gate, ArgsOnSeveralLinesAllReachTheServer) {
  write("[baseline]\n[[candidate]]\nargs = '''\ndrafts\nfp8\n'''\nexpect = { kv_dtype = 'fp8' }" +
        with_a_budget);
  EXPECT_EQ(run_recorded({"gate", path}, environment).exit_code, 0);
}

TEST_F(Gate, AServerThatOutlivesItsLaunchCommandIsNotTakenForIt) {
  write(R"([baseline]
[[candidate]]
launch = "$TOY {port} fp8 & until test -s gate-runs/candidate.json; do sleep 0.01; done; false"
)");
  EXPECT_THAT(run_recorded({"gate", path}, environment).check("arm/candidate").summary,
              HasSubstr("another server may have answered"));
  EXPECT_EQ(run_recorded({"gate", path, "--judge"}).exit_code, 4);
}

TEST_F(Gate, ThisMachinesGpuDoesNotAnswerForAServerBehindATunnel) {
  std::filesystem::create_symlink(TOY_SERVER, folder / "ssh");
  write(R"(flags = ["--min-free-mib", "1"]
[baseline]
[[candidate]]
launch = "exec ./ssh {port} drafts"
)");
  Environment with_a_gpu = environment;
  with_a_gpu["LD_LIBRARY_PATH"] = FAKE_NVML;
  with_a_gpu["FAKE_GPU"] = folder / "gpu";
  write_file_atomically(folder / "gpu", "3000 575 0");
  const Outcome run = run_recorded({"gate", path}, with_a_gpu);
  EXPECT_EQ(run.check("arm/baseline").verdict, Verdict::measured) << run.out;
  EXPECT_THAT(run.check("arm/candidate").summary, HasSubstr("--min-free-mib cannot be verified"));
}

TEST(LocalServer, ARunIsNotResumedOnOneThatWasStartedWithOtherKernels) {
  const TempFolder folder;
  const std::string out = folder / "run.json";
  const std::string port = std::to_string(free_port());
  const auto audit_of = [&](const Environment& variables, const Arguments& arguments) {
    const Process server({TOY_SERVER, port}, variables);
    wait_until([&] { return !processes_on(port).empty(); }, "it listens");
    return run_quantgate(arguments);
  };
  audit_of({{"VLLM_ATTENTION_BACKEND", "A"}},
           {"audit", "127.0.0.1:" + port, "--only", "termination/short*", "--out", out});
  RunRecord record = load_record(out);
  record.checks.front().observed_in_full = false;
  write_file_atomically(out, to_json(record).dump());
  const Arguments resume = {"audit", "--resume", out};
  EXPECT_THAT(audit_of({{"VLLM_ATTENTION_BACKEND", "B"}}, resume).err,
              HasSubstr("the way that the server was started has changed"));
  EXPECT_EQ(audit_of({{"VLLM_ATTENTION_BACKEND", "A"}, {"VLLM_LOGGING_LEVEL", "DEBUG"}}, resume)
                .exit_code,
            0);
}

TEST_F(Gate, ItsSecretsReachNoRecordReportOrDryRun) {
  write(R"(env = { MODELSCOPE_TOKEN = "SECRET-1", hub_key = "${GIVEN}" }
[baseline]
launch = """echo "WARNING [a.py:1] $MODELSCOPE_TOKEN $hub_key"; exec $TOY {port}"""
declare = { license_key = "SECRET-3" }
[[candidate]]
launch = "sh -c 'echo refused $2 $MODELSCOPE_TOKEN; false' {port} --admin-key SECRET-4"
[[step]]
command = ["probe", "--only", "gemm/bf16/codes", "--backend", "exec:env MY_KEY=SECRET-5 printenv MY_KEY"]
)");
  Environment given = environment;
  given["GIVEN"] = "SECRET-2";
  const Finished dry = run_quantgate({"gate", path, "--dry-run"}, given);
  ASSERT_EQ(dry.exit_code, 0) << dry.err;
  const Outcome run = run_recorded({"gate", path, "--verbose"}, given);
  EXPECT_THAT(run.out, HasSubstr("refused [redacted] [redacted]"));
  std::string all = dry.out + run.out + run.err + to_json(run.record).dump();
  for (const auto& file : std::filesystem::directory_iterator(folder / "gate-runs")) {
    all += file.path().extension() == ".json" ? read_file(file.path()) : "";
  }
  EXPECT_EQ(all.find("SECRET-"), std::string::npos) << all.substr(all.find("SECRET-") - 100, 200);
}

}  // namespace
}  // namespace quantgate::test
