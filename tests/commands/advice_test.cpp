// The last lines of a run, and the command that they advise, which each test follows.

#include <gmock/gmock.h>

#include <atomic>
#include <filesystem>

#include "core/files.hpp"
#include "core/flag_table.hpp"
#include "core/text.hpp"
#include "reports/conclusion.hpp"
#include "reports/terminal.hpp"
#include "tests/support/auditing.hpp"

namespace quantgate::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

std::string ending_of(const std::string& out) {
  return out.substr(out.rfind("\n\n") + 2);
}

class Advice : public testing::Test {
 protected:
  Finished audit(const FakeServer& server, Arguments flags) const {
    flags.insert(flags.begin(), {"audit", server.url(), "--out", record});
    return run_quantgate(flags);
  }

  Finished follow(const Finished& run) const {
    const std::string ending = ending_of(run.out);
    EXPECT_LE(lines_of(ending).size(), 9) << ending;
    expect_eighty_columns(ending);
    return run_in_a_shell("cd " + folder / "" + " && " + std::string(lines_of(ending).back()),
                          {{"HOME", folder / ""}});
  }

  TempFolder folder;
  std::string record = folder / "my run.json";
};

TEST_F(Advice, APassSaysWhatItDidNotTest) {
  const FakeServer server({}, {.name = "vllm"});
  const Finished run = audit(server, {"--only", "termination/short-answers"});
  EXPECT_THAT(ending_of(run.out),
              AllOf(testing::StartsWith("PASS  No fault was found, though"),
                    HasSubstr("Server: tiny on vllm"), HasSubstr("Tested: stopping\n"),
                    HasSubstr("Not tested: the maths (--reference), the checks that")));
  EXPECT_EQ(follow(run).exit_code, 0);
  EXPECT_THAT(read_file(folder / "my run.html"), HasSubstr("<dt>Engine</dt><dd>vllm"));
}

TEST_F(Advice, AFailureLeadsToItsBugReport) {
  const FakeServer server({.answer = replying({.content = repeated("!", 3000)})});
  const Finished run = audit(server, {"--only", "termination/*", "--shrink", "5"});
  EXPECT_THAT(ending_of(run.out),
              AllOf(testing::StartsWith("FAIL  Do not ship"), HasSubstr("Why: token-flood, in ")));
  EXPECT_EQ(follow(run).exit_code, 1);
  EXPECT_THAT(read_file(folder / "my run-bug/issue.md"), HasSubstr("flood"));
}

TEST_F(Advice, ARunThatAnErrorStoppedIsFinished) {
  std::atomic<int> chats = 0;
  std::atomic<bool> is_mended = false;
  const FakeServer server({.response = [&](const RawRequest& request) {
    const bool refuses = request.is_chat() && ++chats > 8 && !is_mended;
    return refuses ? std::optional(RawResponse{403, "{}"}) : std::nullopt;
  }});
  const Finished run = audit(server, {"--only", "termination/short-answers"});
  EXPECT_EQ(run.exit_code, 4) << run.out;
  is_mended = true;
  EXPECT_EQ(follow(run).exit_code, 0);
  EXPECT_FALSE(load_record(record).partial());
}

RunRecord audit_with(const Judgement& judgement) {
  RunRecord record{.command = "audit", .seed = 7, .path = "run.json"};
  record.options.set(flag::url, "localhost:1");
  record.options.set(flag::api_key_env, "KEY");
  record.options.set_all(flag::fill_cache, {});
  record.checks = {{.id = "loops/provoked", .observed_in_full = true, .judgement = judgement}};
  return record;
}

TEST(NextStep, KeepsTheWayToTheServerAndNothingThatHurtsIt) {
  RunRecord passed = audit_with({Verdict::pass});
  EXPECT_EQ(next_step(passed).command,
            "quantgate audit localhost:1 --api-key-env KEY --profile standard");
  passed.environment[served_model_key] = "/my model";
  EXPECT_THAT(next_step(passed).command,
              AllOf(HasSubstr("--reference '/my model'"), HasSubstr("KEY"),
                    HasSubstr("--server-log auto"), Not(HasSubstr("fill"))));
  EXPECT_THAT(next_step(audit_with({Verdict::inconclusive, "try another --seed"})).command,
              AllOf(HasSubstr("--seed 8"), HasSubstr("--only loops/provoked")));
}

TEST(NextStep, OnlyASymptomNeedsTheReference) {
  for (const auto& [cause, step] :
       {std::pair("verbatim-cycle", "--reference"), {"broken-schema", "bug-report"}}) {
    RunRecord failed = audit_with({.verdict = Verdict::fail, .evidence = {.cause = cause}});
    failed.environment[served_model_key] = "/model";
    EXPECT_THAT(next_step(failed).command, HasSubstr(step));
  }
}

TEST(Conclusion, StaysShortWhateverTheRunHolds) {
  RunRecord record = audit_with({Verdict::fail, repeated("a \n word ", 900)});
  for (int i = 0; i < 200; ++i) {
    record.checks.push_back({.id = std::to_string(i) + "/check",
                             .observed_in_full = true,
                             .judgement = {i % 2 == 0 ? Verdict::pass : Verdict::skipped}});
  }
  EXPECT_EQ(lines_of(ending_of(render_terminal(record, false))).size(), 9);
}

TEST(Conclusion, NothingButAPassIsFitToShip) {
  for (const Verdict verdict : {Verdict::skipped, Verdict::measured, Verdict::pass,
                                Verdict::inconclusive, Verdict::error, Verdict::fail}) {
    RunRecord record = audit_with({verdict});
    EXPECT_THAT(Conclusion(record).answer, Not(HasSubstr("Fit")));
    record.checks[0].id = "reference/server";
    EXPECT_EQ(Conclusion(record).answer.starts_with("Fit"), verdict == Verdict::pass);
  }
}

TEST(Completion, BashOffersCommandsFlagsAndValues) {
  for (const auto& [typed, offered] : std::map<std::string, std::string>{
           {"au", "audit"},
           {"audit x --refe", "--reference --reference-tokens --reference-device"},
           {"audit x --profile s", "standard"},
           {"scan --format s", "sse"},
           {"report --format b", "bug-report"},
           {"completion z", "zsh"},
           {"report ru", ""}}) {
    const Finished run = run_in_a_shell(
        "bash -c 'eval \"$(quantgate completion bash)\"; COMP_WORDS=(quantgate " + typed +
        "); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _quantgate; echo \"${COMPREPLY[*]}\"'");
    EXPECT_EQ(run.out, offered + "\n") << typed << run.err;
  }
  EXPECT_EQ(run_quantgate({"completion", "csh"}).exit_code, 2);
}

TEST(InstalledBackend, IsTheDefaultUnlessAFlagImpliesAnother) {
  const Arguments probe = {"probe", "--only", "gemm/fp8/codes"};
  const Outcome run = run_recorded(probe, {{"QUANTGATE_BACKEND", "emulated"}});
  EXPECT_EQ(run.record.options[flag::backend], "emulated");
  EXPECT_EQ(run_recorded({"probe", "--emulation", "plain", "--only", "gemm/fp8/codes"},
                         {{"QUANTGATE_BACKEND", "vllm"}})
                .exit_code,
            0);
  EXPECT_THAT(run_quantgate(probe, {{"QUANTGATE_BACKEND", "vlm"}}).err,
              HasSubstr("there is no QUANTGATE_BACKEND 'vlm'"));
}

}  // namespace
}  // namespace quantgate::test
