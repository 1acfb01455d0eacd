#include <gmock/gmock.h>

#include <filesystem>

#include "core/files.hpp"
#include "core/text.hpp"
#include "reports/terminal.hpp"
#include "tests/support/fake_server.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(CommandLine, BadArgumentsAreExitTwoWithOneLineAndChangeNoFile) {
  const TempFolder folder;
  const std::string kept = folder / "kept.json";
  write_file_atomically(kept, "{}");
  write_file_atomically(folder / "newer.json", R"({"schema": "quantgate.run/2"})");
  const std::vector<std::pair<Arguments, std::string>> cases = {
      {{}, "give one of probe, audit"},
      {{"probe", "--sede", "1"}, "see `quantgate probe --help`"},
      {{"probe", "--backend", "tpu"}, "give one of: ggml"},
      {{"probe", "--seed", "-1"}, "from 0 to 4294967295"},
      {{"probe", "--seed", "1e3"}, "whole decimal number"},
      {{"probe", "--ggml-lib", folder / "none"}, "does not exist"},
      {{"probe", "--only", "kv-write/*", "--only", "nvpf4*", "--out", kept}, "matches no check"},
      {{"probe", "--declare", "fp8", "--out", kept}, "give KEY=VALUE"},
      {{"probe", "--out", folder / ""}, "not a regular file"},
      {{"probe", "--out", kept + "/under-a-file.json"}, "cannot write"},
      {{"probe", "--resume"}, "give --resume FILE"},
      {{"probe", "--self-test", "--backend", "ggml"}, "use --plant"},
      {{"probe", "--self-test", "--plant", "scale-swap"}, "drop --plant"},
      {{"probe", "--backend", "ggml", "--emulation", "plain"}, "is for --backend emulated"},
      {{"probe", "--resume", folder / "none.json"}, "no run to resume"},
      {{"probe", "--resume", kept}, "as a run record"},
      {{"audit"}, "needs the server's URL"},
      {{"audit", "host:port"}, "not a server's address"},
      {{"audit", "127.0.0.1:1", "--api-key-env", "UNSET", "--out", kept}, "is not set"},
      {{"audit", "127.0.0.1:1", "--expect", "kv=fp8", "--out", kept}, "never observed"},
      {{"audit", "127.0.0.1:1", "--thinking", "lots", "--out", kept}, "give on, off"},
      {{"audit", "127.0.0.1:1", "--header", "sk-123", "--out", kept}, "a name, a colon"},
      {{"audit", "127.0.0.1:1", "--extra-body", "[1]", "--out", kept}, "not an object"},
      {{"audit", "127.0.0.1:1", "--sampler", "top_k=many", "--out", kept}, "give a number"},
      {{"audit", "127.0.0.1:1", "--max-loop-rate", "10", "--out", kept}, "a share from 0"},
      {{"audit", "127.0.0.1:1", "--request", kept}, "has no \"messages\""},
      {{"audit", "127.0.0.1:1", "--repeat", "5", "--out", kept}, "give --request"},
      {{"audit", "127.0.0.1:1", "--server-log", folder / "none", "--out", kept}, "cannot read"},
      {{"audit", "127.0.0.1:1", "--ca-cert", kept}, "no certificate"},
      {{"scan"}, "needs a file"},
      {{"report", folder / "none.json"}, "No such file"},
      {{"report", folder / ""}, "Is a directory"},
      {{"report", folder / "newer.json"}, "needs a newer quantgate"},
  };
  for (const auto& [arguments, says] : cases) {
    const Finished run = run_quantgate(arguments);
    EXPECT_EQ(run.exit_code, 2) << join(arguments, " ");
    EXPECT_THAT(run.err, HasSubstr(says));
    EXPECT_EQ(std::count(run.err.begin(), run.err.end(), '\n'), 1) << run.err;
  }
  EXPECT_EQ(read_file(kept), "{}");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder / ""), {}), 2);
}

TEST(CommandLine, HelpVersionAndListNeedNothingInstalled) {
  for (const auto& [arguments, says] : std::vector<std::pair<Arguments, std::string>>{
           {{"--version"}, "quantgate 0."},
           {{"audit", "--help"}, "quantgate audit localhost:8000"},
           {{"list"}, "kv-write/mxfp4/scale-map"},
           {{"list"}, "needle/recall"}}) {
    const Finished run = run_quantgate(arguments);
    EXPECT_EQ(run.exit_code, 0);
    EXPECT_THAT(run.out, HasSubstr(says));
  }
}

TEST(CommandLine, JsonPutsTheRecordAloneOnStdoutEvenAfterAnError) {
  FakeServer server;
  for (const char* verdict : {"pass", "error"}) {
    const Outcome run = run_recorded({"audit", server.url(), "--json"});
    EXPECT_EQ(Json::parse(run.out), to_json(run.record));
    EXPECT_EQ(Json::parse(run.out).at("verdict").text(), verdict);
    server.stop();
  }
}

TEST(CommandLine, ARunIsKeptWithoutOut) {
  const FakeServer server;
  const TempFolder state;
  const Finished run = run_quantgate({"audit", server.url()}, {{"XDG_STATE_HOME", state / "s"}});
  const std::string path = std::filesystem::directory_iterator(state / "s/quantgate")->path();
  EXPECT_THAT(run.err, HasSubstr("run record: " + path));
  EXPECT_EQ(run_quantgate({"report", path}).out, run.out);
}

TEST(CommandLine, DeclaredSettingsAreMarkedAndCannotOverruleTheServer) {
  const FakeServer server;
  const Json target =
      to_json(run_recorded({"audit", server.url(), "--declare", "kv_dtype=fp8"}).record.target);
  EXPECT_EQ(target.at("kv_dtype").dump(), R"({"origin":"declared","value":"fp8"})");
  EXPECT_EQ(target.at("model").at("origin").text(), "observed");
  EXPECT_EQ(run_recorded({"audit", server.url(), "--declare", "model=huge"}).exit_code, 4);
}

TEST(CommandLine, ThePrintedRerunCommandGivesTheSameFailure) {
  const Outcome run = run_recorded({"probe", "--backend", "emulated", "--plant", "scale-swap",
                                    "--seed", "9", "--only", "kv-write/nvfp4/s*"});
  const size_t start = run.out.find("rerun: ") + 7;
  const std::string command = run.out.substr(start, run.out.find('\n', start) - start);
  const Finished again = run_in_a_shell(command + " --json");
  EXPECT_EQ(Json::parse(again.out).at("checks").items(),
            Json::Array{to_json(run.record).at("checks").items().at(0)});
}

TEST(Report, RegradeJudgesTheObservationsNotTheStoredVerdicts) {
  RunRecord forged = load_record(fixture_path("runs/schema-1-probe.json"));
  for (CheckRow& row : forged.checks) {
    row.judgement.verdict = Verdict::pass;
  }
  const TempFolder folder;
  const std::string path = folder / "run.json";
  write_file_atomically(
      path, "\xEF\xBB\xBF" + replace_all(to_json(forged).dump_indented(), "\n", "\r\n") + "\r\n");
  EXPECT_EQ(run_quantgate({"report", path}).exit_code, 0);
  EXPECT_EQ(run_quantgate({"report", path, "--regrade"}).exit_code, 1);
}

TEST(Report, LeadsWithTheVerdictFitsEightyColumnsAndLetsNoEscapeCodeThrough) {
  RunRecord record = load_record(fixture_path("runs/schema-1-probe.json"));
  record.target = {{"model\x1b", {"\x1b[2J", "the server"}}};
  for (CheckRow& row : record.checks) {
    row.judgement.summary += "\x1b[32m\nPASS";
  }
  const std::string text = render_terminal(record, false);
  EXPECT_THAT(text, testing::StartsWith("FAIL"));
  EXPECT_THAT(text, Not(HasSubstr("\x1b")));
  expect_eighty_columns(text);
  EXPECT_THAT(render_terminal(record, true), testing::StartsWith("\x1b[1;31mFAIL"));
}

}  // namespace
}  // namespace quantgate::test
