#include <fmt/core.h>
#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>

#include "core/files.hpp"
#include "tests/support/fake_server.hpp"
#include "tests/support/viewers.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

class ReportFiles : public testing::Test {
 protected:
  Arguments audit(const Arguments& flags) const {
    Arguments arguments = {"audit", server.url(), "--only", "needle/recall"};
    arguments.insert(arguments.end(), flags.begin(), flags.end());
    return arguments;
  }

  // Runs a shell script beside two more disks, $DISK/small and $DISK/read-only. "$@" is the audit.
  Finished with_disks(const std::string& script, size_t kib) const {
    for (const char* name : {"small", "read-only"}) {
      std::filesystem::create_directories(folder / name);
    }
    Arguments command = {"bwrap",
                         "--dev-bind",
                         "/",
                         "/",
                         "--size",
                         std::to_string(kib << 10),
                         "--tmpfs",
                         folder / "small",
                         "--ro-bind",
                         folder / "read-only",
                         folder / "read-only",
                         "sh",
                         "-c",
                         script,
                         "sh"};
    std::ranges::copy(quantgate_command(audit({})), std::back_inserter(command));
    return run_program(command, {{"DISK", folder / ""}, {"HOME", folder / ""}});
  }

  FakeServer server;
  TempFolder folder;
};

TEST_F(ReportFiles, ARunWritesWhatItsRecordRenders) {
  write_file_atomically(folder / "summary", "an earlier command's\n");
  const Finished run =
      run_quantgate(audit({"--out", folder / "run.json", "--report", folder / "new/run.xml",
                           "--report", "html=" + folder / "page", "--report", folder / "summary",
                           "--report", "bug-report=" + folder / "bug"}),
                    {{"GITHUB_STEP_SUMMARY", folder / "summary"}});
  EXPECT_EQ(run.exit_code, 0) << run.err;
  EXPECT_THAT(run.out, StartsWith("PASS"));
  const auto rendered = [&](const char* format) {
    return run_quantgate({"report", folder / "run.json", "--format", format}).out;
  };
  EXPECT_EQ(read_file(folder / "new/run.xml"), rendered("junit"));
  EXPECT_EQ(read_file(folder / "page"), rendered("html"));
  EXPECT_EQ(read_file(folder / "summary"), "an earlier command's\n" + rendered("markdown"));
  EXPECT_EQ(run.out, rendered("terminal"));
  EXPECT_THAT(run.err, HasSubstr("no bug report"));
  EXPECT_FALSE(std::filesystem::exists(folder / "bug"));
}

TEST_F(ReportFiles, AnOldPassDoesNotOutliveAKilledRun) {
  ASSERT_EQ(run_quantgate(audit({"--report", folder / "run.xml"})).exit_code, 0);
  const FakeServer silent({.answer = [](const Question&, Answer& answer) { answer.hang = true; }});
  Process run(quantgate_command({"audit", silent.url(), "--out", folder / "run.json", "--report",
                                 folder / "run.xml"}),
              {});
  wait_until([&] { return silent.chat_requests() > 0; }, "the audit has begun");
  run.signal(SIGKILL);
  run.wait();
  EXPECT_FALSE(std::filesystem::exists(folder / "run.xml"));
}

TEST_F(ReportFiles, ABadNameIsRefusedBeforeAnyRequest) {
  write_file_atomically(folder / "notes.md", "mine");
  const std::vector<std::pair<std::string, std::string>> refusals = {
      {folder / "run.pdf", "tells no format"},
      {"pdf=run", "no report format 'pdf'"},
      {"", "is empty"},
      {"html=" + folder / "run.json", "in use"},
      {"html=" + folder / "", "is a folder"},
      {"bug-report=" + folder / "", "exists already"},
      {folder / "notes.md/run.xml", "cannot write"}};
  for (const auto& [report, says] : refusals) {
    const Finished run = run_quantgate(audit({"--out", folder / "run.json", "--report", report}));
    EXPECT_EQ(run.exit_code, 2) << report;
    EXPECT_THAT(run.err, HasSubstr(says));
  }
  EXPECT_EQ(server.chat_requests(), 0U);
  EXPECT_FALSE(std::filesystem::exists(folder / "run.json"));
}

TEST_F(ReportFiles, ReportRefusesWhatItCannotDo) {
  const std::string passed = folder / "run.json";
  std::filesystem::copy(fixture_path("runs/schema-1-audit.json"), passed);
  const std::vector<std::pair<Arguments, std::string>> refusals = {
      {{"--format", "bug-report"}, "name a new one with --out"},
      {{"--format", "bug-report", "--out", folder / "bug"}, "no check failed"},
      {{"--format", "html", "--out", passed}, "in use"},
      {{"--format", "html", "--json"}, "--json"},
      {{"--only", "x"}, "bug-report"}};
  for (auto [arguments, says] : refusals) {
    arguments.insert(arguments.begin(), {"report", passed});
    const Finished run = run_quantgate(arguments);
    EXPECT_EQ(run.exit_code, 2) << says;
    EXPECT_THAT(run.err, HasSubstr(says));
  }
}

TEST_F(ReportFiles, AFullOrReadOnlyDiskIsReportedBeforeAnyRequest) {
  const std::string fill = "cat /dev/zero >$DISK/small/filler 2>/dev/null; ";
  for (const std::string flag : {"--out", "--report"}) {
    const Finished full =
        with_disks(fmt::format(R"({}"$@" {} $DISK/small/run.md)", fill, flag), 64);
    EXPECT_THAT(full.exit_code, testing::AnyOf(2, 4));
    EXPECT_THAT(full.err, HasSubstr("free some space"));
    const Finished locked = with_disks("\"$@\" " + flag + " $DISK/read-only/run.md", 64);
    EXPECT_EQ(locked.exit_code, 2);
    EXPECT_THAT(locked.err, HasSubstr("Read-only file system"));
  }
  EXPECT_EQ(server.chat_requests(), 0U);
}

TEST_F(ReportFiles, ADiskThatFillsLosesNothing) {
  const Finished filled =
      with_disks(R"("$@" --out $DISK/small/run.json; echo $?; cp $DISK/small/* $DISK)", 64);
  EXPECT_EQ(filled.out, "4\n");
  EXPECT_THAT(filled.err, HasSubstr("free some space"));
  const size_t before = server.chat_requests();
  ASSERT_GT(before, 8U);
  EXPECT_EQ(run_quantgate({"audit", "--resume", folder / "run.json"}).exit_code, 0);
  const size_t resumed = server.chat_requests();
  run_quantgate(audit({}));
  // Only the handshake, and the request whose reply found no room, were sent twice.
  EXPECT_EQ(resumed, server.chat_requests() - resumed + 2);
}

TEST_F(ReportFiles, AReportThatFindsNoRoomIsAnErrorAndTheRecordIsKept) {
  const Finished run = with_disks(R"("$@" --out $DISK/run.json --report $DISK/small/run.html)", 4);
  EXPECT_EQ(run.exit_code, 4);
  EXPECT_THAT(run.err, HasSubstr("run `quantgate report`"));
  EXPECT_EQ(load_record(folder / "run.json").verdict(), Verdict::pass);
}

}  // namespace
}  // namespace quantgate::test
