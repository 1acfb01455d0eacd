#include <gmock/gmock.h>

#include <filesystem>

#include "core/files.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

class ExpectedFailures : public testing::Test {
 protected:
  // With the fault, gemm/nvfp4/global-scale fails and gemm/nvfp4/codes passes.
  Arguments probe_with(const std::string& list) const {
    write_file_atomically(path, list);
    return {"probe",  "--backend",        "emulated",          "--plant", "gemm-scale-dropped",
            "--only", "gemm/nvfp4/[cg]*", "--expect-failures", path};
  }

  TempFolder folder;
  std::string path = folder / "known faults.txt";
};

TEST_F(ExpectedFailures, AnEntryThatPassesFailsTheRun) {
  const Outcome run = run_recorded(probe_with("gemm/nvfp4/[cg]*: being fixed\n"));
  EXPECT_EQ(run.exit_code, 1);
  EXPECT_EQ(run.check("gemm/nvfp4/global-scale").verdict, Verdict::measured);
  EXPECT_THAT(run.check("gemm/nvfp4/codes").summary,
              HasSubstr(R"(it passes, but is listed as an expected failure ("being fixed"))"));
}

TEST_F(ExpectedFailures, AnotherCauseIsANewFault) {
  const Outcome run =
      run_recorded(probe_with("gemm/nvfp4/global-scale global-scale-inverted: known\n"));
  EXPECT_EQ(run.exit_code, 1);
  EXPECT_THAT(run.check("gemm/nvfp4/global-scale").summary, HasSubstr("not the expected failure"));
}

TEST_F(ExpectedFailures, AnOrdinaryFileWorksAndIsKeptInTheRecord) {
  Arguments arguments = probe_with(
      "\xEF\xBB\xBF# ours\r\n\r\n  gemm/nvfp4/global-scale\tglobal-scale-dropped : see "
      "https://x.test/1#2 \x1b[2J\r\nmoe/*: not run here");
  arguments.insert(arguments.end(), {"--out", folder / "run.json"});
  const Finished run = run_quantgate(arguments);
  EXPECT_EQ(run.exit_code, 0) << run.err;
  EXPECT_THAT(run.out,
              testing::AllOf(HasSubstr("https://x.test/1#2"), testing::Not(HasSubstr("\x1b"))));
  std::filesystem::remove(path);
  EXPECT_EQ(run_quantgate({"report", folder / "run.json", "--regrade"}).out, run.out);
}

TEST_F(ExpectedFailures, ABadFileIsRefusedWithItsLineBeforeAnythingRuns) {
  for (const auto& [list, says] : std::vector<std::pair<std::string, std::string>>{
           {"# ours\n\ngemm/nvfp4/codes\n", "line 3 of " + path + ": it has no reason"},
           {"gemm/nvfp4/codes:  \n", "it has no reason"},
           {"gemm/nvfp4/codes it is broken: really\n", "at most a cause"},
           {"gemm/nvpf4/codes: a slip\n", "matches no check"},
           {std::string("\xFF\xFEg\0e\0", 6), "save it as UTF-8"},
           {repeated("# a long story\n", 100000), "over the limit of 1 MiB"}}) {
    Arguments arguments = probe_with(list);
    arguments.insert(arguments.end(), {"--out", folder / "run.json"});
    const Finished run = run_quantgate(arguments);
    EXPECT_EQ(run.exit_code, 2);
    EXPECT_THAT(run.err, HasSubstr(says));
    EXPECT_FALSE(std::filesystem::exists(folder / "run.json"));
  }
}

TEST_F(ExpectedFailures, ExcuseNoError) {
  write_file_atomically(path, "*: all of it\n");
  const Outcome run = run_recorded({"probe", "--ggml-lib", folder / "", "--expect-failures", path});
  EXPECT_EQ(run.exit_code, 4);
}

}  // namespace
}  // namespace quantgate::test
