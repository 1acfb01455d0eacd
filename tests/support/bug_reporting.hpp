#pragma once

#include <gmock/gmock.h>

#include <filesystem>

#include "core/files.hpp"
#include "core/reproduction.hpp"
#include "tests/support/auditing.hpp"
#include "tests/support/viewers.hpp"

namespace quantgate::test {

class BugReport : public testing::Test {
 protected:
  // Of a run of one check, which must fail.
  Reproduction report(Arguments arguments, const Environment& environment = {}) {
    std::filesystem::remove_all(folder / "bug");
    arguments.insert(arguments.end(),
                     {"--report", "bug-report=" + folder / "bug", "--shrink", "300"});
    const Outcome run = run_recorded(arguments, environment);
    EXPECT_EQ(run.exit_code, 1) << run.out << run.err;
    return reproduction_of(run.record, run.record.checks.at(0)).value();
  }

  Reproduction report_of(const FakeServer& server, const std::string& id) {
    return report({"audit", server.url(), "--only", id});
  }

  // With no site packages.
  void expect_script(int exit_code, const std::string& says, const std::string& argument) const {
    const Finished run = run_program({"python3", "-IS", folder / "bug/reproduce.py", argument});
    EXPECT_EQ(run.exit_code, exit_code) << run.out << run.err;
    EXPECT_THAT(run.out + run.err, testing::HasSubstr(says));
  }

  std::string issue() const { return read_file(folder / "bug/issue.md"); }

  TempFolder folder;
};

}  // namespace quantgate::test
