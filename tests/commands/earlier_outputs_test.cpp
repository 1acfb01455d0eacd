// What becomes of the records and reports that a run replaces.

#include <gmock/gmock.h>

#include <filesystem>

#include "tests/support/auditing.hpp"
#include "tests/support/comparing.hpp"

namespace quantgate::test {
namespace {

using std::filesystem::exists;
using testing::HasSubstr;

class EarlierOutputs : public testing::Test {
 protected:
  Finished audit(const FakeServer& server, const Arguments& more = {}) const {
    return run_quantgate(with({"audit", server.url(), "--only", "termination/short-answers",
                               "--shrink", "0", "--out", out},
                              more));
  }

  TempFolder folder;
  std::string out = folder / "run.json";
  FakeServer healthy;
  FakeServer flooding{{replying({.content = repeated("!", 400), .finish_reason = "length"})}};
  FakeServer broken{{.response = [](const RawRequest&) { return RawResponse{404}; }}};
};

TEST_F(EarlierOutputs, AFinishedRecordSurvivesEveryRunThatDoesNotPass) {
  audit(healthy);
  const std::string good = read_file(out);
  EXPECT_THAT(audit(broken).err, HasSubstr("run.json.1"));
  audit(broken);
  EXPECT_EQ(audit(flooding).exit_code, 1);
  EXPECT_FALSE(exists(out + ".2"));  // a run that saw nothing is not worth keeping
  const std::string failed = read_file(out);
  audit(broken);
  EXPECT_EQ(read_file(out + ".1"), good);
  EXPECT_EQ(read_file(out + ".2"), failed);
}

TEST_F(EarlierOutputs, APassReplacesARecordAndKeepsAnyOtherFile) {
  write_file_atomically(out, "my notes");
  write_file_atomically(folder / "a.md", "more notes");
  audit(healthy, {"--report", folder / "a.md"});
  audit(healthy, {"--report", folder / "a.md"});
  EXPECT_EQ(read_file(folder / "a.md.1"), "more notes");
  EXPECT_EQ(read_file(out + ".1"), "my notes");
  EXPECT_FALSE(exists(out + ".2"));
}

TEST_F(EarlierOutputs, BothRecordsOfTwoServersSurviveAComparisonThatFails) {
  const auto compare = [&](const FakeServer& baseline, const FakeServer& candidate) {
    return run_quantgate({"compare", baseline.url(), candidate.url(), "--only",
                          "termination/short-answers", "--shrink", "0", "--out", out});
  };
  compare(healthy, healthy);
  const std::string comparison = read_file(out);
  const std::string baseline = read_file(folder / "run.baseline.json");
  EXPECT_EQ(compare(broken, healthy).exit_code, 4);
  EXPECT_FALSE(exists(out));
  EXPECT_EQ(read_file(out + ".1"), comparison);
  EXPECT_EQ(read_file(folder / "run.baseline.json.1"), baseline);
}

TEST_F(EarlierOutputs, NoGreenReportOutlivesAMistakeInTheArguments) {
  const Arguments reports = {
      "--report",       folder / "a.xml", "--report=" + folder / "a.md", "--report",
      folder / "a.txt", "--report",       "html=" + folder / "a.page"};
  for (const Arguments& mistake : {Arguments{"--sede", "1"}, {"--seed", "x"}, {"--only", "no/*"}}) {
    ASSERT_EQ(audit(healthy, reports).exit_code, 0);
    EXPECT_EQ(audit(healthy, with(reports, mistake)).exit_code, 2);
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder / ""), {}), 1);
  }
  run_quantgate({"report", out, "--out", folder / "a.xml"});
  ASSERT_TRUE(exists(folder / "a.xml"));
  EXPECT_EQ(run_quantgate({"report", folder / "none.json", "--out", folder / "a.xml"}).exit_code,
            2);
  EXPECT_FALSE(exists(folder / "a.xml"));
}

TEST_F(EarlierOutputs, AMistakeRemovesNothingElse) {
  write_file_atomically(folder / "notes.md", "# quantgate\nmine");
  audit(healthy, {"--report", folder / "a.txt"});
  audit(healthy, {"--report", folder / "notes.md", "--sede", "1"});
  run_quantgate({"scan", folder / "a.txt", "--report", folder / "a.txt"});
  run_quantgate({"audit", "--report", folder / "a.txt", "--help"});
  EXPECT_TRUE(exists(folder / "notes.md") && exists(folder / "a.txt"));
}

}  // namespace
}  // namespace quantgate::test
