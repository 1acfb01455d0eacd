// `quantgate init`. The tests of the real engines run what it writes from their processes.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>

#include "core/files.hpp"
#include "core/text.hpp"
#include "gate/init/launch_line.hpp"
#include "gate/matrix/gate_file.hpp"
#include "runners/endpoint/dialect.hpp"
#include "tests/support/product.hpp"
#include "tests/support/toy_model.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr const char* quantized_boot =
    "INFO non-default args: {'model_tag': '/models/it\\'s', 'port': 8000, 'api_key': "
    "['sk-in-the-log'], "
    "'served_model_name': ['tiny', 'b'], 'max_model_len': 4096, 'enable_prefix_caching': False, "
    "'enforce_eager': True, 'speculative_config': {'method': 'mtp', 'model': None}, "
    "'attention_config': AttentionConfig(backend=<X.Y: 1>, a=(1, 2)), 'seed': 3}\n"
    "INFO Initializing a V1 LLM engine (v0.28.0) with config: model='m', dtype=torch.bfloat16, "
    "quantization=compressed-tensors, kv_cache_dtype=auto\n";

class Init : public testing::Test {
 protected:
  void SetUp() override {
    std::filesystem::create_symlink(source_path("tests/support/stand_in_docker.py"),
                                    folder / "docker");
    write_file_atomically(folder / "log", quantized_boot);
    write_file_atomically(folder / "container.json", "[]");
  }

  GateFile init(const FakeServer& server, Arguments flags = {}) const {
    std::filesystem::remove(path);
    flags.insert(flags.begin(), {"init", server.url(), "--out", path});
    const Finished run = run_quantgate(flags, environment);
    EXPECT_EQ(run.exit_code, 0) << run.err;
    EXPECT_THAT(read_file(path), Not(HasSubstr("sk-")));
    return read_gate_file(path);
  }

  Json last_docker_run() const { return Json::parse(lines_of(read_file(folder / "runs")).back()); }

  void expect_the_gate_to_pass() const {
    const std::string text = replace_all(read_file(path), "\nchecks = ", "\n# ");
    write_file_atomically(path, "checks = ['drift/*']\ndrift_tokens = 1\nmax_kl = 0.03\n" + text);
    const Outcome run = run_recorded({"gate", path}, environment);
    EXPECT_EQ(run.record.verdict(), Verdict::pass) << run.out << text;
  }

  TempFolder folder;
  std::string path = folder / "gate.toml";
  Environment environment = {
      {"PATH", folder / ":/usr/bin:/bin"}, {"DOCKER_FOLDER", folder / ""}, {"TOY", TOY_SERVER}};
  FakeServer vllm{{}, {.name = "vllm", .kv_dtype = "auto"}};
};

TEST_F(Init, EachEngineGetsItsModelsPathItsSizesAndTheFlagsThatMakeItTell) {
  const std::map<std::string, std::string> commands = {
      {"vllm",
       "vllm serve /models/tiny --max-model-len 8192 --served-model-name tiny --host 127.0.0.1 "
       "--port {port} --enable-prompt-tokens-details --kv-cache-dtype nvfp4"},
      {"sglang",
       "--tp-size 2 --served-model-name tiny --host 127.0.0.1 --port {port} "
       "--enable-metrics --enable-cache-report --kv-cache-dtype fp8_e4m3"},
      {"llama.cpp", "--ctx-size 524288 --parallel 64"},
      {"tensorrt-llm", "--max_seq_len 8192"},
      {"ollama", "ollama serve"},
      {"openai", ""}};
  for (const auto& [engine, command] : commands) {
    const FakeServer server({}, {.name = engine});
    EXPECT_THAT(init(server).arms.back().command(), HasSubstr(command));
    EXPECT_EQ(run_quantgate({"gate", path, "--dry-run"}).exit_code, 0) << read_file(path);
    EXPECT_THAT(run_quantgate({"init", server.url(), "--out", path}).err,
                HasSubstr("exists already"));
  }
}

TEST_F(Init, VllmsLogGivesItsFlags) {
  const GateFile gate = init(vllm, {"--server-log", folder / "log"});
  EXPECT_EQ(
      gate.arms.front().command(),
      R"(vllm serve '/models/it'\''s' --no-enable-prefix-caching --enforce-eager )"
      R"(--max-model-len 4096 --seed 3 --served-model-name tiny b )"
      R"(--speculative-config '{"method":"mtp","model":null}' --host 127.0.0.1 --port {port} )"
      R"(--enable-prompt-tokens-details --kv-cache-dtype bfloat16)");
  EXPECT_THAT(read_file(path), HasSubstr("# Left out: attention_config."));
}

TEST_F(Init, AContainerIsRunAgainWithItsGpusMountsAndFlags) {
  write_file_atomically(folder / "container.json",
                        replace_all(R"([{
    "Id": "c0ffee", "Image": "sha256:1", "Path": "vllm",
    "Args": ["serve", "/model", "--api-key", "sk-one", "sk-two", "--kv_cache_dtype=auto", "--hf-token=sk-3", "--tensor-parallel-size", "2"],
    "Config": {"Image": "vllm/vllm-openai:v0.28.0",
               "Env": ["PATH=/bin", "HF_TOKEN=sk-4", "VLLM_API_KEY=sk-5", "VLLM_X=a b"]},
    "HostConfig": {"IpcMode": "host", "Runtime": "runc", "NetworkMode": "bridge", "ShmSize": 67108864,
                   "DeviceRequests": [{"Driver": "", "Count": 0, "DeviceIDs": ["0", "1"]}]},
    "Mounts": [{"Type": "bind", "Source": "/my models", "Destination": "/model", "RW": false}],
    "NetworkSettings": {"Ports": {"22/tcp": null, "8000/tcp": [{"HostPort": "PORT"}]}}}]
)",
                                    "PORT", split(vllm.host_and_port(), ':').back()));
  init(vllm);
  expect_the_gate_to_pass();
  const Json run = last_docker_run();
  EXPECT_EQ(
      join(run["command"].texts(), " "),
      "serve /model --tensor-parallel-size 2 --enable-prompt-tokens-details --kv-cache-dtype fp8");
  EXPECT_EQ(run["gpus"], Json(R"("device=0,1")"));
  EXPECT_EQ(run["volume"].dump() + run["env"].dump(),
            R"(["/my models:/model:ro"]["HF_TOKEN","VLLM_X=a b"])");
  EXPECT_THAT(run["publish"].text(), testing::MatchesRegex("127.0.0.1:[0-9]+:8000"));
  EXPECT_THAT(read_file(folder / "removed"), HasSubstr(run["name"].text()));
}

TEST_F(Init, AModelInAContainersMountBecomesTheReferenceAndIsOfferedByAnAudit) {
  std::filesystem::create_directories(folder / "my models/tiny");
  write_file_atomically(folder / "my models/tiny/config.json", "{}");
  const std::string container = R"([{
    "Id": "c0ffee", "Path": "vllm", "Args": ["serve", "/models/tiny"], "Config": {"Image": "mine"},
    "Mounts": [{"Type": "bind", "Source": "/elsewhere", "Destination": "/model"},
               {"Type": "bind", "Source": "HOST", "Destination": "/models"}],
    "NetworkSettings": {"Ports": {"8000/tcp": [{"HostPort": "PORT"}]}}}]
)";
  write_file_atomically(
      folder / "container.json",
      replace_all(replace_all(container, "PORT", split(vllm.host_and_port(), ':').back()), "HOST",
                  folder / "my models"));
  EXPECT_EQ(init(vllm).arms.size(), 1);
  EXPECT_THAT(
      read_file(path),
      HasSubstr(fmt::format(
          "reference = \"{0}/tiny\"\npython = \"docker run --rm -i --volume /elsewhere:/model:ro "
          "--volume '{0}:/models:ro' --entrypoint python3 mine\"",
          folder / "my models")));
  const std::string offer =
      run_quantgate({"audit", vllm.url(), "--only", "server/preemptions"}, environment).out;
  EXPECT_THAT(offer, HasSubstr("--reference " + shell_quote(folder / "my models/tiny")));
  EXPECT_THAT(offer, HasSubstr("--python 'docker exec -i c0ffee python3'"));
}

TEST_F(Init, AnAuditWithNoFlagReadsTheContainersLogUnlessItIsAnothers) {
  const auto settings_of = [&](const FakeServer& server, const Arguments& flags) {
    write_file_atomically(folder / "container.json",
                          replace_all(R"([{
      "Id": "c0ffee", "NetworkSettings": {"Ports": {"8000/tcp": [{"HostPort": "PORT"}]}}}]
)",
                                      "PORT", split(server.host_and_port(), ':').back()));
    const TempFolder results;
    Arguments words = {"audit", server.url(), "--out", results / "run.json"};
    words.insert(words.end(), flags.begin(), flags.end());
    Process audit(quantgate_command(words), environment);
    wait_until([&] { return audit.stderr_so_far().find("[2/") != std::string::npos; }, "a check");
    audit.signal(SIGINT);
    audit.wait();
    return load_record(results / "run.json").target;
  };
  EXPECT_EQ(value_of(settings_of(vllm, {}), "weight_format"), "compressed-tensors");
  EXPECT_EQ(value_of(settings_of(vllm, {"--profile", "quick"}), "weight_format"), std::nullopt);
  write_file_atomically(folder / "log", replace_all(quantized_boot, "0.28.0", "0.11.0"));
  EXPECT_EQ(value_of(settings_of(vllm, {}), "weight_format"), std::nullopt);
}

TEST_F(Init, SoIsOneThatAShellStartsOnTheHostsNetwork) {
  write_file_atomically(folder / "container.json",
                        replace_all(R"([{
    "Id": "c0ffee", "Path": "bash", "Config": {"Image": "mine"}, "HostConfig": {"NetworkMode": "host"},
    "Args": ["-c", "pip install x && vllm serve $MODEL \\\n --host 0.0.0.0 --port PORT -cc '{\"a\": 1}'\n"]}]
)",
                                    "PORT", split(vllm.host_and_port(), ':').back()));
  init(vllm);
  expect_the_gate_to_pass();
  EXPECT_THAT(last_docker_run()["command"].texts().at(1),
              testing::StartsWith(
                  R"(pip install x && vllm serve $MODEL -cc '{"a": 1}' --host 127.0.0.1 --port )"));
}

TEST_F(Init, AProcessKeepsItsFolderAndItsEnginesVariablesAndNoKey) {
  const RunningServer tunnel{.command = {"ssh", "-L", "8000:gpu:8000"}};
  const RunningServer process{
      .command = {"/venv/bin/python", "-m", "sglang.launch_server", "--model-path=log", "--port",
                  "1"},
      .environment = {{"CUDA_VISIBLE_DEVICES", "1"}, {"HF_TOKEN", "sk-1"}, {"EDITOR", "vi"}},
      .folder = folder / ""};
  const LaunchLine line = launch_line(*find_dialect("sglang")->launch, {tunnel, process}, {});
  EXPECT_THAT(line.command,
              testing::StartsWith(fmt::format(
                  "cd {} && /venv/bin/python -m sglang.launch_server --model-path=log --host",
                  folder / "")));
  EXPECT_EQ(Json(line.environment).dump(), R"({"CUDA_VISIBLE_DEVICES":"1"})");
}

}  // namespace
}  // namespace quantgate::test
