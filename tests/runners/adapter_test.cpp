#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>

#include "core/files.hpp"
#include "core/text.hpp"
#include "runners/kernels/adapter/saved_cases.hpp"
#include "tests/support/product.hpp"
#include "tests/support/wrapping.hpp"

namespace quantgate::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::Not;

// An adapter that says one thing, and then waits.
std::string declaring(const std::string& members) {
  return "exec:read request; echo " +
         shell_quote(R"({"id": 1, )" + replace_all(members, "\n", "") + "}") + "; read request";
}

std::string with_kernels(const std::string& kernels) {
  return declaring(R"("protocol": 1, "name": "mine", "kernels": [)" + kernels + "]");
}

Json cause_of(const Judgement& judgement) {
  return to_json(judgement.evidence)["cause"];
}

TEST(Adapter, ChangesNoBitOfAnyProbeOfNvfp4) {
  expect_same_observations({"probe", "--emulation", "reciprocal"}, "reciprocal", "*/nvfp4/*");
}

TEST(Adapter, ChangesNoBitOfAnyProbeOfFp8) {
  expect_same_observations({"probe", "--emulation", "reciprocal"}, "reciprocal", "*/fp8/*");
}

struct Breakage {
  const char* fault;
  const char* cause;
  const char* says;
};

class BrokenAdapter : public testing::TestWithParam<Breakage> {};
INSTANTIATE_TEST_SUITE_P(
    Each, BrokenAdapter,
    testing::Values(Breakage{"crash", "crash", "killed by signal 11"},
                    Breakage{"exit-halfway", "crash", "exited with code 3"},
                    Breakage{"hang", "hang", "no whole reply in 3 s"},
                    Breakage{"error", "kernel-error", "an illegal memory access"},
                    Breakage{"log", "malformed-reply", "\"INFO loading weights\" is no JSON"},
                    Breakage{"lying-header", "malformed-reply", "its header claims"},
                    Breakage{"huge", "malformed-reply", "the limit is 1 GiB"},
                    Breakage{"endless-line", "malformed-reply", "a line of over 1 MiB"},
                    Breakage{"other-id", "malformed-reply", "its id is 0"},
                    Breakage{"short", "malformed-reply", "\"out\" has 1 values, not 1080"}),
    [](const auto& test) { return replace_all(test.param.fault, "-", "_"); });

TEST_P(BrokenAdapter, FailsOneCaseWithItsStderrAndTheRunGoesOn) {
  const auto [fault, cause, says] = GetParam();
  const Outcome run =
      run_recorded({"probe", "--backend", wrapped(std::string("plain ") + fault), "--timeout", "3",
                    "--only", "gemm/fp8/accuracy", "--only", "moe/fp8/activation"});
  const Judgement& broken = run.check("gemm/fp8/accuracy");
  EXPECT_EQ(run.exit_code, 1);
  EXPECT_EQ(cause_of(broken), Json(cause));
  EXPECT_THAT(broken.summary, HasSubstr(says));
  EXPECT_THAT(broken.summary, HasSubstr("(7 x 72 x 1600, gaussian)"));
  EXPECT_EQ(broken.metrics.at("broken_cases"), 1);
  EXPECT_EQ(broken.metrics.at("cases"), 7);
  EXPECT_THAT(broken.evidence.adapter_stderr.value(), HasSubstr(fault));
  EXPECT_THAT(run.out, HasSubstr("stderr: about to "));
  EXPECT_THAT(run.out, Not(HasSubstr("\x1b")));
  EXPECT_EQ(run.check("moe/fp8/activation").verdict, Verdict::pass);
}

TEST(Adapter, MayFloodStderrAndSendBlankLines) {
  EXPECT_EQ(
      run_recorded({"probe", "--backend", wrapped("plain noisy"), "--only", "gemm/fp8/accuracy"})
          .exit_code,
      0);
}

TEST(Adapter, ThatAlwaysBreaksFailsEveryCheckAfterThreeCasesAtMost) {
  const Outcome run =
      run_recorded({"probe", "--backend", wrapped("plain error"), "--only", "kv-write/nvfp4/*"});
  for (const CheckRow& check : run.record.checks) {
    EXPECT_EQ(cause_of(check.judgement), Json("kernel-error")) << check.id;
    EXPECT_LE(check.judgement.metrics.at("broken_cases"), 3) << check.id;
  }
}

TEST(Adapter, IsRefusedWithTheCauseWhenItDoesNotStartOrDeclaresNonsense) {
  const std::string gemm = R"({"operation": "gemm", "format": "nvfp4", )";
  for (const auto& [backend, says] : std::map<std::string, std::string>{
           {"exec:no-such-program", "exited with code 127, saying: sh: "},
           {"exec:echo hello", "\"hello\" is no JSON object"},
           {declaring(R"("protocol": 2)"), "it speaks protocol 2, and this quantgate speaks 1"},
           {declaring(R"("error": "no licence; buy one")"), "error: no licence; buy one"},
           {with_kernels(R"({"operation": "conv", "format": "fp8"})"),
            "operation cannot be \"conv\""},
           {with_kernels(R"({"operation": "gemm", "format": "int3"})"),
            "there is no format 'int3'"},
           {with_kernels(gemm + R"("layout": {"tilling": "8x4"}})"),
            "in kernel 1 (gemm/nvfp4), there is no \"tilling\""},
           {with_kernels(gemm + R"("layout": {"group_size": 32}})"), "is not nvfp4's"},
           {with_kernels(gemm + R"("shapes": {"rows": {"multiple_of": 0}}})"), "no rows fits"},
           {with_kernels(gemm + R"("features": ["windows"]})"),
            "there is no feature \"windows\""}}) {
    const Finished run = run_quantgate({"probe", "--backend", backend});
    EXPECT_EQ(run.exit_code, 4) << backend;
    EXPECT_THAT(run.err, HasSubstr(says));
  }
}

TEST(Adapter, IsSentNothingThatItDidNotDeclareAndThatIsNoPass) {
  const Outcome run = run_recorded({"probe", "--only", "attention/fp8/sinks", "--only",
                                    "gemm/fp8/*", "--only", "moe/*", "--backend",
                                    with_kernels(R"({"operation": "attention", "format": "fp8"},
           {"operation": "gemm", "format": "fp8", "shapes": {"columns": {"max": 64}}},
           {"operation": "moe", "format": "fp8", "unsupported": "it needs SM100"})")});
  EXPECT_EQ(run.exit_code, 4);
  EXPECT_THAT(run.out, HasSubstr("nothing ran"));
  EXPECT_EQ(run.check("attention/fp8/sinks").summary, "the kernel mine has no sinks");
  EXPECT_EQ(run.check("gemm/fp8/accuracy").summary, "the kernel mine takes columns up to 64");
  EXPECT_EQ(run.check("moe/fp8/accuracy").summary, "it needs SM100");
}

TEST(Adapter, FlagsThatWouldDoNothingAreRefused) {
  for (const Arguments& flags :
       std::vector<Arguments>{{"--backend", "exec:"},
                              {"--python", "python3"},
                              {"--backend", "cuda", "--python", "python3"},
                              {"--backend", "vllm", "--python", "/no/such/python"},
                              {"--kernel", "triton"},
                              {"--writer", "nothing"},
                              {"--self-test", "--writer", "vllm"}}) {
    Arguments arguments = {"probe"};
    arguments.insert(arguments.end(), flags.begin(), flags.end());
    EXPECT_EQ(run_quantgate(arguments).exit_code, 2) << join(flags, " ");
  }
  const Finished run =
      run_quantgate({"probe", "--backend", wrapped("plain"), "--kernel", "gemm=fast"});
  EXPECT_EQ(run.exit_code, 2);
  EXPECT_THAT(run.err, HasSubstr("has no --kernel gemm=fast; give one of: attention=wrapped"));
}

TEST(Adapter, AKernelOrAWriterThatNoCheckRanIsNoPass) {
  const auto run_with = [](Arguments flags, const std::string& glob) {
    flags.insert(flags.begin(), "probe");
    flags.insert(flags.end(), {"--only", "moe/fp8/activation", "--only", glob});
    return run_recorded(flags);
  };
  const Arguments kernel = {"--backend", wrapped("plain"), "--kernel", "gemm=wrapped"};
  EXPECT_EQ(run_with(kernel, "gemm/fp8/codes").exit_code, 0);
  const Outcome skipped = run_with(kernel, "gemm/q8_0/codes");
  EXPECT_EQ(skipped.exit_code, 4);
  EXPECT_THAT(skipped.err, HasSubstr("no check ran --kernel gemm=wrapped"));

  const Arguments writer = {"--backend", "emulated", "--writer", wrapped("plain")};
  EXPECT_EQ(run_with(writer, "kv-pair/fp8/accuracy").exit_code, 0);
  EXPECT_EQ(run_with(writer, "kv-write/bf16/codes").exit_code, 4);
}

TEST(Adapter, AFailureThatNeedsAnEarlierCheckHasTheWholeRunAsItsRerunAndNoReplay) {
  const Outcome run = run_recorded({"probe", "--backend", wrapped("plain spoilt-by-a-write"),
                                    "--only", "kv-write/fp8/slots", "--only", "gemm/fp8/codes"});
  EXPECT_EQ(run.exit_code, 1);
  EXPECT_THAT(run.check("gemm/fp8/codes").summary, HasSubstr("run alone it passed"));
  EXPECT_THAT(run.out, HasSubstr(" --only kv-write/fp8/slots --only gemm/fp8/codes "));
  EXPECT_THAT(run.out, Not(HasSubstr("replay: ")));

  const Outcome lone = run_recorded({"probe", "--backend", wrapped("plain error"), "--only",
                                     "gemm/fp8/codes", "--only", "gemm/fp8/accuracy"});
  EXPECT_THAT(lone.out, testing::AllOf(HasSubstr("replay: "), Not(HasSubstr("fp8/codes --only"))));
}

TEST(Adapter, EndsWithTheRunOnCtrlCAndTheRunResumes) {
  const TempFolder folder;
  const std::string record = folder / "run.json";
  // It hangs the first time that it is started.
  const std::string backend = "exec:test -e " + folder / "pid" + " || fault=hang; echo $$ >" +
                              folder / "pid" + "; exec " + shell_quote(WRAPPED_ADAPTER) +
                              " plain $fault";
  Process first(
      quantgate_command({"probe", "--backend", backend, "--only", "gemm/fp8/*", "--out", record}),
      {});
  wait_until([&] { return first.stderr_so_far().find("gemm/fp8/accuracy") != std::string::npos; },
             "the last check starts");
  first.signal(SIGINT);
  EXPECT_EQ(first.wait().exit_code, 3);
  EXPECT_FALSE(fs::exists("/proc/" + std::string(trim(read_file(folder / "pid")))));
  EXPECT_EQ(run_quantgate({"probe", "--resume", record, "--timeout", "60"}).exit_code, 0);
}

TEST(SavedCase, OfACrashIsNamedAndReplaysAlone) {
  const TempFolder folder;
  const Finished run = run_quantgate({"probe", "--backend", wrapped("plain error"), "--only",
                                      "gemm/fp8/accuracy", "--out", folder / "run.json"});
  const std::string saved =
      folder / "run.json.cases/gemm-fp8-accuracy/7-x-72-x-1600-gaussian-1.safetensors";
  EXPECT_THAT(run.out,
              HasSubstr("replay: quantgate probe --backend " + shell_quote(wrapped("plain error")) +
                        " --replay " + saved + "\n"));
  const Outcome again =
      run_recorded({"probe", "--backend", wrapped("plain error"), "--replay", saved});
  EXPECT_EQ(cause_of(again.check("replay")), Json("kernel-error"));
  EXPECT_EQ(run_recorded({"probe", "--backend", "emulated", "--replay", saved}).exit_code, 0);

  const Outcome other = run_recorded({"probe", "--emulation", "reciprocal", "--replay", saved});
  EXPECT_EQ(other.exit_code, 4);
  EXPECT_THAT(other.check("replay").summary, HasSubstr("a kernel of other conventions"));
}

struct Saved {
  const char* check;
  const char* file;
  const char* fault;
};

constexpr std::array<Saved, 6> one_of_each = {{
    {"kv-write/nvfp4/repeat", "kv-write-nvfp4-repeat/32-tokens-1", "scale-swizzle"},
    {"attention/nvfp4/output", "attention-nvfp4-output/drafts-of-3-1", "draft-mask-missing"},
    {"attention/fp8/graph", "attention-fp8-graph/decode-longer-1", "graph-freezes-lengths"},
    {"quantize/nvfp4/codes", "quantize-nvfp4-codes/on-and-between-all-codes-1",
     "quantizer-nibbles"},
    {"gemm/nvfp4/accuracy", "gemm-nvfp4-accuracy/16-x-128-x-512-1", "tiles-as-row-major"},
    {"moe/nvfp4/accuracy", "moe-nvfp4-accuracy/a-gated-shared-expert-1", "routed-scale-dropped"},
}};

std::string save(const Saved& one, const TempFolder& folder) {
  EXPECT_EQ(run_quantgate({"probe", "--backend", "emulated", "--only", one.check, "--save-cases",
                           folder / ""})
                .exit_code,
            0);
  return folder / one.file + ".safetensors";
}

TEST(SavedCase, OfEachOperationPassesOnAHealthyKernelAndFailsOnAFaultyOne) {
  const TempFolder folder;
  for (const Saved& one : one_of_each) {
    const std::string path = save(one, folder);
    EXPECT_EQ(run_recorded({"probe", "--backend", "emulated", "--replay", path}).exit_code, 0)
        << path;
    EXPECT_EQ(
        run_recorded({"probe", "--backend", "emulated", "--plant", one.fault, "--replay", path})
            .exit_code,
        1)
        << path;
  }
}

// A planted fault of the reader strikes the eager call, and not the graph's.
TEST(SavedCase, OfAGraphFailsWhenTheEagerCallBesideItIsWrong) {
  const TempFolder folder;
  const std::string path = save(one_of_each[2], folder);
  for (const char* fault : {"read-row-order", "output-overrun"}) {
    const Outcome run =
        run_recorded({"probe", "--backend", "emulated", "--plant", fault, "--replay", path});
    EXPECT_EQ(run.exit_code, 1) << fault << run.out;
  }
}

TEST(SavedCase, ThatLiesIsRefusedBeforeAnyKernelSeesIt) {
  const TempFolder folder;
  const std::string changed = folder / "changed.safetensors";
  for (const Saved& one : one_of_each) {
    TensorMetadata metadata;
    const std::string whole = read_file(save(one, folder));
    const Tensors tensors = from_safetensors(whole, &metadata);
    const Json::Object fields = Json::parse(metadata.at("request")).members();
    for (const char* size : {"pages", "head_size", "q_heads", "sequences", "rows", "columns",
                             "experts", "hidden", "top_k"}) {
      for (const int64_t value : {0, 1 << 24}) {
        if (Json::Object lying = fields; lying.contains(size)) {
          lying[size] = value;
          write_file_atomically(changed,
                                to_safetensors(tensors, {{"request", Json(lying).dump()}}));
          EXPECT_THROW(load_case(changed), UsageError) << one.check << " " << size << " " << value;
        }
      }
    }
    write_file_atomically(changed, whole.substr(0, whole.size() - 1));
    const Finished run = run_quantgate({"probe", "--backend", "emulated", "--replay", changed});
    EXPECT_EQ(run.exit_code, 2);
    EXPECT_THAT(run.err, HasSubstr("truncated"));
  }
}

}  // namespace
}  // namespace quantgate::test
