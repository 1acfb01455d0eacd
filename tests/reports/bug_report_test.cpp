#include <gmock/gmock.h>

#include <filesystem>

#include "core/files.hpp"
#include "core/reproduction.hpp"
#include "core/text.hpp"
#include "tests/support/auditing.hpp"
#include "tests/support/real_engine.hpp"
#include "tests/support/viewers.hpp"

namespace quantgate::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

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
    EXPECT_THAT(run.out + run.err, HasSubstr(says));
  }

  std::string issue() const { return read_file(folder / "bug/issue.md"); }

  TempFolder folder;
};

std::string libggml() {
  return engine_folder() + "/lib/libggml.so";
}

std::string wrapped(const std::string& arguments) {
  return WRAPPED_ADAPTER " " + arguments;
}

TEST_F(BugReport, ItsScriptReproducesGgmlsF16Accumulation) {
  const Reproduction found =
      report({"probe", "--ggml-lib", engine_folder(), "--only", "attention/f16/accumulation"});
  EXPECT_THAT(found.smallest, AllOf(HasSubstr("1 query"), HasSubstr("1 head on 1 KV head")));
  EXPECT_NE(found.smallest, found.original);
  EXPECT_EQ(found.failures, 5);
  expect_script(1, "REPRODUCED", libggml());
  EXPECT_THAT(issue(), testing::ContainsRegex(
                           "Name and Version.*Operating systems.*GGML backends.*Hardware.*Models.*"
                           "steps to reproduce.*flash_attn_ext.*First Bad Commit.*Relevant log"));

  // With V in F32 the same kernel sums in F32, and the script must then find nothing.
  Json::Object instructions = found.instructions.members();
  std::vector<std::string> graph = instructions["calls"].items().at(0).at("graph").texts();
  ASSERT_EQ(graph.at(5), "t5 = permute(t4, 0, 2, 1, 3)");
  graph[5] = "t5 = permute(t99, 0, 2, 1, 3)";
  graph.insert(graph.begin() + 5, "t99 = cast(t4, 0)");
  instructions["calls"] = Json::Array{Json::Object{{"graph", graph}}};
  write_file_atomically(folder / "bug/case.json", Json(instructions).dump());
  expect_script(0, "not reproduced", libggml());
  expect_script(2, "cannot make the call", folder / "libggml.so");
}

TEST_F(BugReport, ItsScriptReproducesGgmlsWrongScales) {
  const Reproduction found =
      report({"probe", "--ggml-lib", engine_folder(), "--only", "kv-write/nvfp4/scale-sweep"});
  EXPECT_THAT(found.smallest, HasSubstr("1 token, 1 KV head"));
  expect_script(1, "bytes differ", libggml());
}

TEST_F(BugReport, ItsScriptCallsAPythonLibrary) {
  report({"probe", "--backend", "torchao", "--python", kernels_python(), "--only",
          "quantize/fp8/accuracy"});
  const Finished run =
      run_program({kernels_python(), folder / "bug/reproduce.py"}, {{"HOME", folder / ""}});
  EXPECT_EQ(run.exit_code, 1) << run.err;
  EXPECT_THAT(run.out, testing::ContainsRegex("bytes differ.*REPRODUCED"));
}

TEST_F(BugReport, ItsScriptTellsAFaultyAdapterFromASoundOne) {
  for (const auto& [fault, id] : {std::pair("crash", "gemm/nvfp4/accuracy"),
                                  {"error", "gemm/nvfp4/accuracy"},
                                  {"plant:window-plus-one", "attention/nvfp4/mask"},
                                  {"plant:scale-swizzle", "kv-write/nvfp4/scale-map"}}) {
    SCOPED_TRACE(fault);
    const std::string faulty = wrapped(std::string("plain ") + fault);
    report({"probe", "--backend", "exec:" + faulty, "--only", id});
    EXPECT_THAT(issue(), HasSubstr("python3 reproduce.py '" + faulty + "'"));
    expect_script(1, "REPRODUCED", faulty);
    expect_script(0, "not reproduced", wrapped("plain"));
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
