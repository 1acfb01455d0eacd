// An arm's record counts only for the definition, the inputs and the run that made it.

#include <filesystem>

#include "core/findings.hpp"
#include "core/flag_table.hpp"
#include "tests/support/comparing.hpp"
#include "tests/support/gating.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

const std::string two_arms = R"([baseline]
[[candidate]]
launch = "test ! -f broken && exec sh serve.sh {port} $KNOB"
)";

class GateRecords : public Gate {
 protected:
  GateRecords() {
    write_file_atomically(folder / "serve.sh", "exec $TOY \"$@\"");
    variables["KNOB"] = "drafts";
  }

  Finished gate(const Arguments& flags = {}) const {
    return run_quantgate(with({"gate", path}, flags), variables);
  }

  void pass() const {
    write(two_arms);
    const Finished run = gate({"--out", out});
    ASSERT_EQ(run.exit_code, 0) << run.out << run.err;
  }

  void expect_not_judged(const std::string& says) const {
    const Outcome judged = run_recorded({"gate", path, "--judge"}, variables);
    EXPECT_EQ(judged.exit_code, 4);
    EXPECT_THAT(to_json(judged.record).at("checks").dump(), HasSubstr(says));
  }

  void expect_not_resumed(const std::string& says) const {
    const Finished resumed = run_quantgate({"gate", "--resume", out}, variables);
    EXPECT_EQ(resumed.exit_code, 2);
    EXPECT_THAT(resumed.err, HasSubstr(says));
  }

  void expect_stale(const std::string& what) const {
    expect_not_judged(what + " has changed since");
    expect_not_resumed("has changed since it ran");
  }

  std::string out = folder / "gate.json";
  Environment variables = environment;
};

TEST_F(GateRecords, AnyChangeOfWhatMadeOneIsNoticed) {
  pass();
  write(two_arms + "args = 'fp8'");
  expect_stale("its definition in the gate file");
  write_file_atomically(path, "seed = 2" + (header + two_arms));
  expect_stale("its definition in the gate file");
  write(two_arms);
  variables["KNOB"] = "nvfp4";
  expect_stale("$KNOB");
  variables["KNOB"] = "drafts";
  write_file_atomically(folder / "serve.sh", "exec $TOY $1 nvfp4");
  expect_stale("serve.sh");
  write_file_atomically(folder / "serve.sh", "exec $TOY \"$@\"");
  write(two_arms + "[[candidate]]\nname = 'new'");
  expect_not_resumed("arm/new was added");

  write(two_arms + "boot_seconds = 77 # slow");
  EXPECT_EQ(gate({"--judge"}).exit_code, 0);
  EXPECT_EQ(gate({"--resume", out}).exit_code, 0);
  EXPECT_EQ(boots(), 1U);
}

TEST_F(GateRecords, ABoundMayChangeForJudgingAndNotForResuming) {
  pass();
  write(two_arms + "flags = ['--max-kl', '0.00001']");
  EXPECT_EQ(gate({"--judge"}).exit_code, 1);
  write_file_atomically(path, "max_kl = 0.00001" + (header + two_arms));
  EXPECT_EQ(gate({"--judge"}).exit_code, 1);
  expect_not_resumed("what the gate file holds it to");
}

TEST_F(GateRecords, ANewRunOfTheBaselineOutdatesTheOthers) {
  pass();
  ASSERT_EQ(gate({"--arm", "baseline"}).exit_code, 0);
  expect_not_judged("the baseline's run has changed");
}

TEST_F(GateRecords, OneThatNoGateMadeIsRefused) {
  pass();
  const std::string candidate = folder / "gate-runs/candidate.json";
  RunRecord by_hand = load_record(candidate);
  by_hand.made_from.clear();
  write_file_atomically(candidate, to_json(by_hand).dump());
  expect_not_judged("does not say which definition made it");
}

TEST_F(GateRecords, AnArmThatDoesNotBootIsNotJudgedByItsLastRunWhichIsKept) {
  pass();
  const std::string before = read_file(folder / "gate-runs/candidate.json");
  write_file_atomically(folder / "broken", "");
  EXPECT_THAT(gate({"--arm", "candidate"}).err, HasSubstr("gate-runs/candidate.json.1"));
  expect_not_judged("there is no run in");
  EXPECT_EQ(read_file(folder / "gate-runs/candidate.json.1"), before);
}

TEST_F(GateRecords, ASecondGateCannotWriteWhatTheFirstWillRead) {
  write("[baseline]\n[[candidate]]\nlaunch = 'touch booting; exec sleep 60 # {port}'");
  const Process first(quantgate_command({"gate", path, "--out", out}), environment);
  wait_until([&] { return std::filesystem::exists(folder / "booting"); }, "its candidate boots");
  const Finished second = gate({"--arm", "baseline"});
  EXPECT_EQ(second.exit_code, 2);
  EXPECT_THAT(second.err, HasSubstr("another gate is writing"));
  EXPECT_EQ(gate({"--arm", "baseline", "--runs", folder / "other"}).exit_code, 0);
}

TEST_F(GateRecords, NoOutputTakesThePlaceOfAFileThatTheGateReads) {
  pass();
  EXPECT_THAT(gate({"--out", folder / "serve.sh"}).err, HasSubstr("is in use"));
  EXPECT_THAT(gate({"--out", folder / "gate-runs/baseline.json"}).err, HasSubstr("is in use"));
  write(replace_all(two_arms, "[baseline]", "[baseline]\nrun = 'gate-runs/candidate.json'"));
  EXPECT_THAT(gate().err, HasSubstr("is in use"));
}

TEST_F(GateRecords, ASavedRunMustHaveBeenAskedWhatTheFileAsks) {
  pass();
  std::filesystem::rename(folder / "gate-runs", folder / "saved");
  const std::string saved =
      "[baseline]\nrun = 'saved/baseline.json'\n[[candidate]]\nrun = 'saved/candidate.json'\n";
  write(saved);
  EXPECT_EQ(gate().exit_code, 0);
  expect_refusal(header + saved + "flags = ['--soak', '9']", "was not made with --soak 9");
  expect_refusal(header + saved + "sampler = { top_k = 2 }", "was not made with --sampler");
}

TEST_F(GateRecords, ACheckThatAFlagAddedIsJudgedAgainAndSparesTheControl) {
  write_file_atomically(
      path, "max_kl = 0.15\nflags = ['--min-free-mib', '1']" + (header + std::string(three_arms)));
  for (const Arguments& flags : {Arguments{}, {"--judge"}}) {
    const Outcome run = run_recorded(with({"gate", path}, flags), environment);
    EXPECT_THAT(run.check("arm/nvfp4").summary, HasSubstr("--min-free-mib cannot be verified"));
    EXPECT_EQ(run.check("arm/fp8").verdict, Verdict::measured);
  }
}

TEST_F(GateRecords, ACellThatIsAlsoAControlIsStillACandidate) {
  write(R"([baseline]
[[control]]
args = "nvfp4"
[matrix.kv]
nvfp4.args = "nvfp4"
fp8.args = "fp8"
)");
  const Outcome run = run_recorded({"gate", path}, environment);
  EXPECT_EQ(run.check("arm/control").verdict, Verdict::inconclusive);
  EXPECT_EQ(run.exit_code, 3);
}

TEST_F(GateRecords, AnArmGetsABoundOrAControlOnlyWhereItCanApply) {
  write_file_atomically(path, "max_ratio = 2" + (header + std::string(R"([baseline]
[[control]]
args = "fp8"
[matrix.kv]
fp8.args = "fp8"
nvfp4.args = "nvfp4"
warm.sampler.temperature = 0.6
)")));
  const Outcome run = run_recorded({"gate", path}, environment);
  EXPECT_THAT(run.check("arm/control").summary, HasSubstr("8-bit cache")) << run.out;
  EXPECT_THAT(run.check("arm/nvfp4").summary, HasSubstr("under the bound of 2,"));
  EXPECT_FALSE(load_record(folder / "gate-runs/warm.json").options.has(flag::control));
}

TEST_F(GateRecords, AStepsExpectedFailureDoesNotStandInForTheArms) {
  write(two_arms + R"([[step]]
command = ["probe", "--backend", "emulated", "--plant", "scale-swizzle", "--only", "kv-write/nvfp4/scale-map"]
)");
  write_file_atomically(folder / "known", "step/probe: reported");
  const Outcome run =
      run_recorded({"gate", path, "--expect-failures", folder / "known"}, variables);
  EXPECT_EQ(run.check("arm/candidate").verdict, Verdict::pass);
}

TEST_F(GateRecords, TheRerunLinesOfAnArmAndOfItsChecksFailAsItDid) {
  write(
      "[baseline]\n[[control]]\nargs = 'fp8'\n[[candidate]]\nargs = 'nvfp4 drafts'\nenv.TOY_FAULT "
      "= 'yes'");
  const Outcome run = run_recorded({"gate", path}, environment);
  const RunRecord arm = runs_within(run.record).back().record;
  const std::string line = run.record.rerun_command({"arm/candidate"});
  EXPECT_EQ(arm.rerun_command({"drift/cost"}), line);
  const Finished again = run_in_a_shell(line, environment);
  EXPECT_EQ(again.exit_code, 1) << again.out << again.err;
  EXPECT_THAT(again.out, HasSubstr("stored-values"));
}

}  // namespace
}  // namespace quantgate::test
