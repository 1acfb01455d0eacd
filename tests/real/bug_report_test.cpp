#include "tests/support/bug_reporting.hpp"
#include "tests/support/real_engine.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

std::string libggml() {
  return engine_folder() + "/lib/libggml.so";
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

}  // namespace
}  // namespace quantgate::test
