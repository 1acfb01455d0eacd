// What the released commit 32646ba wrote, with each command, opens whole.

#include <gmock/gmock.h>

#include <filesystem>

#include "gate/migration.hpp"
#include "gate/regrade.hpp"
#include "tests/support/gating.hpp"

namespace quantgate::test {
namespace {

std::string released(const std::string& name) {
  return fixture_path("runs/32646ba/" + name);
}

class ReleasedRecord : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(OfEachCommand, ReleasedRecord,
                         testing::Values("probe", "audit", "compare", "gate", "scan", "checkpoint",
                                         "import"),
                         [](const auto& command) { return command.param; });

TEST_P(ReleasedRecord, OpensWholeAndIsJudgedAsItWasButForThe8BitBudget) {
  const std::string path = released(GetParam() + ".json");
  const Json saved = Json::parse(read_file(path));
  EXPECT_EQ(Json::parse(run_quantgate({"report", path, "--json"}).out), saved);
  const RunRecord record = record_from_json(saved);
  for (const char* format : {"terminal", "junit", "markdown", "html"}) {
    EXPECT_EQ(run_quantgate({"report", path, "--format", format}).exit_code,
              exit_code(record.verdict()));
  }
  const RunRecord again = regrade(migrated(record));
  for (size_t i = 0; i < record.checks.size(); ++i) {
    const Judgement& saved_judgement = record.checks[i].judgement;
    const bool is_by_the_budget = saved_judgement.summary.find("8-bit cache") != std::string::npos;
    EXPECT_EQ(again.checks.at(i).judgement.verdict,
              is_by_the_budget ? Verdict::inconclusive : saved_judgement.verdict)
        << again.checks[i].id << ": " << again.checks[i].judgement.summary;
  }
}

class EarliestRecord : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(Schema1, EarliestRecord, testing::Values("probe", "audit", "compare"),
                         [](const auto& run) { return run.param; });

TEST_P(EarliestRecord, OpensWholeAndGetsTheSameVerdicts) {
  const Json saved = fixture(std::string("runs/schema-1-") + GetParam() + ".json");
  const RunRecord record = record_from_json(saved);
  EXPECT_EQ(to_json(record), saved);
  const RunRecord again = regrade(migrated(record));
  ASSERT_FALSE(record.checks.empty());
  for (size_t i = 0; i < record.checks.size(); ++i) {
    EXPECT_EQ(again.checks.at(i).judgement.verdict, record.checks[i].judgement.verdict);
  }
}

TEST_P(EarliestRecord, IsAnErrorWithoutItsObservationsOrAtAnotherRevision) {
  const RunRecord record =
      open_record(fixture_path(std::string("runs/schema-1-") + GetParam() + ".json"));
  RunRecord emptied = record;
  emptied.observations = {};
  RunRecord newer = record;
  for (CheckRow& row : newer.checks) {
    row.revision = 99;
  }
  for (const RunRecord& damaged : {emptied, newer}) {
    for (const CheckRow& row : regrade(damaged).checks) {
      EXPECT_EQ(row.judgement.verdict, Verdict::error) << row.id;
    }
  }
}

TEST_P(EarliestRecord, LosesNothingInItsMigration) {
  const RunRecord before =
      load_record(fixture_path(std::string("runs/schema-1-") + GetParam() + ".json"));
  const RunRecord after = migrated(before);
  for (const auto& [key, stored] : before.observations.by_key) {
    for (const auto& [name, value] : stored.is_object() ? stored.members() : Json::Object()) {
      EXPECT_EQ(after.observations.at(key)[name], value) << key;
    }
  }
  EXPECT_EQ(to_json(migrated(after)), to_json(after));
}

TEST(ReleasedRecords, AreSidesOfAComparison) {
  const Outcome run = run_recorded(
      {"compare", released("audit.json"), released("compare.json"), "--max-kl", "0.025"});
  EXPECT_EQ(run.exit_code, 0) << run.out;
}

TEST(ReleasedRecords, ASavedCaseIsReplayed) {
  const Outcome run = run_recorded(
      {"probe", "--backend", "emulated", "--replay", released("saved-case.safetensors")});
  EXPECT_EQ(run.record.verdict(), Verdict::pass) << run.out;
}

TEST_F(Gate, AJournalOfTheReleaseIsFinished) {
  for (const char* name : {"gate.toml", "unfinished-gate.json.journal"}) {
    std::filesystem::copy(released(name), folder / name);
  }
  const Finished run = run_in_a_shell(
      "cd " + shell_quote(folder / "") + " && quantgate gate --resume unfinished-gate.json",
      environment);
  EXPECT_EQ(run.exit_code, 3) << run.out << run.err;
  EXPECT_THAT(run.out, testing::HasSubstr("4 checks: 1 inconclusive, 1 pass, 2 measured"));
  EXPECT_THAT(run.err, testing::Not(testing::HasSubstr("baseline: starting")));
}

}  // namespace
}  // namespace quantgate::test
