#include <gmock/gmock.h>

#include <array>

#include "core/files.hpp"
#include "core/flag_table.hpp"
#include "tests/support/probing.hpp"
#include "tests/support/product.hpp"
#include "tests/support/real_engine.hpp"
#include "tests/support/wrapping.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

constexpr std::array formats = {"nvfp4", "mxfp4", "q8_0", "q4_0"};

std::string id_of(const std::string& format, const std::string& probe) {
  return "kv-write/" + format + "/" + probe;
}

Outcome probe_real_ggml(const Arguments& more = {}) {
  Arguments arguments = {"probe", "--backend", "ggml", "--ggml-lib", engine_folder()};
  arguments.insert(arguments.end(), more.begin(), more.end());
  return run_recorded(arguments);
}

TEST(RealGgml, FailsOnItsTwoDefectsAndOnNothingElse) {
  const Outcome run = probe_real_ggml();
  EXPECT_EQ(run.exit_code, 1);
  for (const CheckRow& row : run.record.checks) {
    Verdict expected = Verdict::pass;
    if (row.id == "kv-write/nvfp4/scale-sweep" || row.id == "attention/f16/accumulation") {
      expected = Verdict::fail;
    } else if (matches("*fp8*", row.id) || matches("[ka]*/global-scale", row.id) ||
               matches("quantize/*", row.id) || matches("*/graph", row.id) ||
               matches("mla/*", row.id) || matches("delta/*", row.id)) {
      expected = Verdict::skipped;
    }
    EXPECT_EQ(row.judgement.verdict, expected) << row.id << ": " << row.judgement.summary;
  }
  EXPECT_THAT(
      run.check("kv-write/nvfp4/scale-sweep").summary,
      testing::AllOf(
          HasSubstr("scales 252 to 424 are stored as 448; scale 0.0151 is stored as 0.0137"),
          HasSubstr("should be 256 to 416")));
  EXPECT_THAT(run.check("attention/f16/accumulation").summary,
              HasSubstr("sums keep only 11 bits, as FP16 does: 3072 ones add up to 2048"));
  EXPECT_NEAR(run.check("kv-write/nvfp4/rel-l2").metrics.at("rel_l2"), 0.095, 0.003);
  EXPECT_NEAR(run.check("gemm/nvfp4/accuracy").metrics.at("rel_l2_to_unquantized"), 0.095, 0.008);
  EXPECT_THAT(run.check("attention/q8_0/mask").summary, HasSubstr("up to 131072"));

  EXPECT_THAT(run.out,
              HasSubstr("attention/accumulation   pass   pass   pass  pass  FAIL  pass\n"));
  EXPECT_THAT(run.out, testing::ContainsRegex("nvfp4  0.09[0-9]/0.09[0-9]"));
  EXPECT_THAT(run.out, HasSubstr("more: ggml has no FP8 types"));
  expect_eighty_columns(run.out);
}

TEST(RealGgml, TheLongSweepsReachFurther) {
  const Outcome run = probe_real_ggml({"--full", "--only", "*/q4_0/accumulation", "--only",
                                       "*/q4_0/experts", "--only", "kv-write/q4_0/scale-map"});
  EXPECT_EQ(run.exit_code, 0) << run.out;
  EXPECT_THAT(run.check("attention/q4_0/accumulation").summary, HasSubstr("up to length 131072"));
  EXPECT_EQ(run.check("moe/q4_0/experts").metrics.at("cases"), 4);
  EXPECT_THAT(run.record.rerun_command(run.record.checks[0]), HasSubstr(" --full --"));
}

// Here the reference meets kernels that share no code with it.
TEST(RealGgml, FaultsPlantedInEachOfItsKernelsAreNamed) {
  for (const PlantedFault& fault : planted_faults()) {
    const std::map<std::string, std::string> checks = {
        {"pair-swizzle", "kv-pair/nvfp4/scale-map"},
        {"read-unswizzled", "attention/q8_0/scale-map"},
        {"draft-mask-missing", "attention/f16/mask"},
        {"one-key-lost", "attention/q4_0/mask"},
        {"sinks-dropped", "attention/mxfp4/sinks"},
        {"output-overrun", "attention/bf16/output"},
        {"fused-largest-scale", "gemm/nvfp4/global-scale"},
        {"gate-up-swapped", "moe/mxfp4/activation"},
        {"routed-scale-dropped", "moe/q8_0/routing"}};
    if (checks.contains(fault.name)) {
      const Probed probed = probe(*plant(fault, real_ggml()), checks.at(fault.name));
      EXPECT_EQ(probed.first_cause, fault.cause) << fault.name << ": " << probed.report();
    }
  }
}

TEST(RealGgml, APlantedSwizzleIsNamedAndUndoneInEveryFormat) {
  const Outcome run = probe_real_ggml({"--plant", "scale-swizzle", "--only",
                                       id_of("*", "scale-map"), "--only", id_of("*", "rel-l2")});
  for (const char* format : formats) {
    const Judgement& map = run.check(id_of(format, "scale-map"));
    EXPECT_EQ(map.verdict, Verdict::fail);
    EXPECT_EQ(map.evidence.details.at("map").text(), "v-scale-swizzle");
    EXPECT_THAT(map.summary, testing::EndsWith("once undone"));
    EXPECT_GT(map.metrics.at("rel_l2"), 0.2);
    EXPECT_LE(map.metrics.at("rel_l2_once_undone"), map.bounds.at("rel_l2").limit);
    EXPECT_EQ(run.check(id_of(format, "rel-l2")).verdict, Verdict::fail);
  }
  EXPECT_THAT(run.out, HasSubstr("token 0    t0g0   t1g0   t2g0   t3g0   t0g1"));
  EXPECT_EQ(run.record.target.at("planted_fault").value, "scale-swizzle");
}

TEST(RealGgml, EveryOtherPlantedFaultIsCaughtAndNamed) {
  struct Case {
    const char* fault;
    const char* probe;
    const char* says;
  };
  for (const Case& one : {Case{"scale-swap", "scale-map", "are permuted, in no known layout"},
                          Case{"scale-replicate", "scale-map", "scales are lost"},
                          Case{"token-unwritten", "rel-l2", "unwritten"},
                          Case{"element-order", "rel-l2", "have the right scale but"},
                          Case{"scale-flush", "scale-sweep", "are stored as"}}) {
    const Outcome run = probe_real_ggml({"--plant", one.fault, "--only", id_of("*", one.probe)});
    for (const char* format : formats) {
      const Judgement& check = run.check(id_of(format, one.probe));
      EXPECT_EQ(check.verdict, Verdict::fail) << one.fault << " " << format;
      EXPECT_THAT(check.summary, HasSubstr(one.says));
    }
  }
}

TEST(RealGgml, IsFoundBesideLlamaServerInTheCacheAndByAnyOfItsNames) {
  const std::string engine = engine_folder();
  const Arguments one_check = {"probe", "--only", "*/q8_0/rel-l2"};
  for (const Environment& environment :
       {Environment{{"PATH", "/nowhere:" + engine + "/bin"}}, Environment{{"CONDA_PREFIX", engine}},
        Environment{{"QUANTGATE_CACHE", engine + "/.."}}}) {
    const Outcome run = run_recorded(one_check, environment);
    EXPECT_EQ(run.exit_code, 0) << run.err;
    EXPECT_THAT(run.record.target.at("library").value, HasSubstr("llama.cpp/lib/libggml-base"));
  }
  for (const char* name : {"/lib", "/bin/", "/lib/libggml.so", "/lib/libggml-base.so"}) {
    const Finished run =
        run_quantgate({"probe", "--only", "*/q8_0/rel-l2", "--ggml-lib", engine + name});
    EXPECT_EQ(run.exit_code, 0) << name << run.err;
  }
}

TEST(RealGgml, ADeviceThatWritesNothingIsNoPass) {
  const Outcome run =
      probe_real_ggml({"--ggml-device", "BLAS", "--only", "kv-*", "--only", "attention/*/heads"});
  EXPECT_EQ(run.exit_code, 4);
  EXPECT_EQ(run.check("kv-write/q8_0/rel-l2").verdict, Verdict::skipped);
  EXPECT_THAT(probe_real_ggml({"--ggml-device", "NPU9"}).err, HasSubstr("one of BLAS, CPU"));
}

TEST(RealGgml, ANamedLibraryThatIsNotOneIsNotReplacedByAnother) {
  const TempFolder empty;
  for (const std::string& path :
       {empty / "", fixture_path("golden/decode.json"), engine_folder() + "/lib/libz.so.1"}) {
    const Outcome run =
        run_recorded({"probe", "--ggml-lib", path}, {{"CONDA_PREFIX", engine_folder()}});
    EXPECT_EQ(run.exit_code, 4);
    EXPECT_THAT(run.err, HasSubstr("; give --ggml-lib"));
  }
}

TEST(RealGgml, AnAdapterChangesNoBitOfAnyProbe) {
  expect_same_observations({"probe", "--ggml-lib", engine_folder()}, "ggml", "*/q8_0/*",
                           {{"GGML", engine_folder()}});
}

TEST(RealGgml, TheShippedListOfExpectedFailuresLetsItPassAndStillShowsBothDefects) {
  const Outcome run = run_recorded(
      {"probe", "--ggml-lib", engine_folder(), "--only", "kv-write/nvfp4/*", "--only",
       "*/f16/accumulation", "--expect-failures", fixture_path("ggml-expected-failures.txt")});
  EXPECT_EQ(run.exit_code, 0);
  EXPECT_THAT(run.record.summary(), HasSubstr("2 expected failures"));
  const Judgement& known = run.check("attention/f16/accumulation");
  EXPECT_EQ(known.verdict, Verdict::measured);
  EXPECT_THAT(known.summary,
              testing::AllOf(HasSubstr("sums an F16 V in F16"), HasSubstr("11 bits")));
}

TEST(RealGgml, AProbeOfAnEarlierRevisionIsFinished) {
  const TempFolder folder;
  const std::string path = folder / "run.json";
  RunRecord earlier = load_record(fixture_path("runs/schema-1-probe.json"));
  earlier.options.set(flag::ggml_lib, engine_folder());
  const std::string library =
      run_recorded({"probe", "--ggml-lib", engine_folder(), "--only", "*/q8_0/rel-l2"})
          .record.target.at("library")
          .value;
  earlier.target.at("library").value = library;
  for (CheckRow& row : earlier.checks) {
    row.observed_in_full = false;
  }
  write_file_atomically(path, to_json(earlier).dump());
  const Finished resumed = run_quantgate({"probe", "--resume", path});
  EXPECT_EQ(resumed.exit_code, 1) << resumed.err;
  EXPECT_THAT(resumed.out, HasSubstr("V-scale swizzle"));
  EXPECT_FALSE(load_record(path).partial());
}

}  // namespace
}  // namespace quantgate::test
