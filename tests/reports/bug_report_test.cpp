#include <gmock/gmock.h>

#include <filesystem>

#include "core/files.hpp"
#include "core/reproduction.hpp"
#include "tests/support/auditing.hpp"
#include "tests/support/bug_reporting.hpp"

namespace quantgate::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

TEST_F(BugReport, ItsScriptTellsAFaultyAdapterFromASoundOne) {
  for (const auto& [fault, id] : {std::pair("crash", "gemm/nvfp4/accuracy"),
                                  {"error", "gemm/nvfp4/accuracy"},
                                  {"plant:window-plus-one", "attention/nvfp4/mask"},
                                  {"plant:scale-swizzle", "kv-write/nvfp4/scale-map"}}) {
    SCOPED_TRACE(fault);
    const std::string faulty = WRAPPED_ADAPTER " plain " + std::string(fault);
    report({"probe", "--backend", "exec:" + faulty, "--only", id});
    EXPECT_THAT(issue(), HasSubstr("python3 reproduce.py '" + faulty + "'"));
    expect_script(1, "REPRODUCED", faulty);
    expect_script(0, "not reproduced", WRAPPED_ADAPTER " plain");
  }
}

TEST_F(BugReport, APlantedFaultIsShrunkAndHasNoScript) {
  const Reproduction found = report({"probe", "--backend", "emulated", "--plant",
                                     "gemm-scale-dropped", "--only", "gemm/nvfp4/accuracy"});
  EXPECT_THAT(found.smallest, HasSubstr("M 1, "));
  EXPECT_THAT(issue(), HasSubstr("there is no script"));
  EXPECT_FALSE(std::filesystem::exists(folder / "bug/reproduce.py"));
}

TEST_F(BugReport, AFloodIsShrunkToTheWordThatCausesIt) {
  const FakeServer faulty({.answer = [](const Question& question, Answer& answer) {
    answer = question.holds("secret") ? Answer{.content = "!", .endless = true} : answer;
  }});
  const Reproduction found = report_of(faulty, "needle/recall");
  EXPECT_EQ(found.smallest, "a prompt of 1 word");
  EXPECT_THAT(read_file(folder / "bug/case.json"), HasSubstr("\"secret"));
  expect_script(1, "REPRODUCED in 3 of 3", faulty.url());
  expect_script(0, "not reproduced", FakeServer().url());
  EXPECT_THAT(issue(), testing::ContainsRegex("Your current environment.*Describe the bug"));
}

TEST_F(BugReport, ALostNeedleIsShrunkToWhereItIsLost) {
  const auto is_long = [](const Question& question) { return question.prompt.size() > 70'000; };
  const FakeServer faulty({.answer =
                               [&](const Question& question, Answer& answer) {
                                 answer.content =
                                     is_long(question) ? "There is none." : answer.content;
                               }},
                          {.context = 65536});
  const Reproduction found =
      report({"audit", faulty.url(), "--only", "needle/recall", "--needle-tokens", "30000"});
  const Json request = found.instructions["requests"].items().at(0);
  EXPECT_THAT(request["messages"].items().at(0)["content"].text().size(),
              AllOf(testing::Gt(70'000U), testing::Lt(80'000U)));
  expect_script(1, "REPRODUCED", faulty.url());
  expect_script(0, "not reproduced", FakeServer({}, {.context = 65536}).url());
}

TEST_F(BugReport, AFaultThatComesAndGoesIsCounted) {
  const FakeServer faulty({.answer = [](const Question& question, Answer& answer) {
    answer = question.number % 2 == 1 ? Answer{.content = "!", .endless = true} : answer;
  }});
  const Reproduction found = report_of(faulty, "termination/short-answers");
  EXPECT_GT(found.failures, 1);
  EXPECT_LT(found.failures, found.trials);
  EXPECT_THAT(issue(), HasSubstr("of 6 trials"));
  expect_script(1, "REPRODUCED in 10 of 20", faulty.url());
}

TEST_F(BugReport, AModelsWordsNeverReachTheScript) {
  const std::string hostile = "\"\"\"; import os; os._exit(7) # '''\\\n\x1b[2J<|im_start|>";
  const FakeServer faulty({.answer = replying({.content = hostile})});
  report_of(faulty, "termination/short-answers");
  EXPECT_EQ(read_file(folder / "bug/reproduce.py"),
            read_file(source_path("reports/assets/reproduce_endpoint.py")));
  expect_script(1, "\\x1b[2J", faulty.url());
}

TEST_F(BugReport, ShrinkingCanBeTurnedOffAndChangesNoVerdict) {
  const FakeServer faulty({.answer = replying({.content = "!", .endless = true})});
  const Arguments audit = {"audit", faulty.url(), "--only", "termination/short-answers"};
  Arguments without = audit;
  without.insert(without.end(), {"--shrink", "0", "--report", "bug-report=" + folder / "bug"});
  const Outcome plain = run_recorded(without);
  EXPECT_FALSE(reproduction_of(plain.record, plain.record.checks[0]));
  EXPECT_THAT(issue(), AllOf(HasSubstr("token flood"), Not(HasSubstr("reproduce.py"))));
  EXPECT_EQ(run_recorded(audit).record.summary(), plain.record.summary());
}

}  // namespace
}  // namespace quantgate::test
