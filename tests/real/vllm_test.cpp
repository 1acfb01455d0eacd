// Short forms of bench/real-engines and bench/moe-packs.

#include <gmock/gmock.h>

#include "core/environment.hpp"
#include "core/files.hpp"
#include "tests/support/cpu_engines.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr const char* small_model = "SmolLM2-135M-Instruct";

TEST(RealVllm, TheEmulatedCacheRoundsAndSwizzlesAsStated) {
  const Finished run =
      Process({cache_folder() + "/vllm/bin/python", "-m", "cpu_vllm.check"}, {}).wait();
  EXPECT_EQ(run.exit_code, 0) << run.out << run.err;
}

TEST(RealVllm, PassesTheAuditWhenHealthy) {
  const CpuEngine server = CpuEngine::vllm(small_model, "--dtype float32 --max-model-len 2048");
  const Outcome run = run_recorded(
      {"audit", server.url(), "--needle-tokens", "700", "--max-tokens", "128", "--drift-tokens",
       "1", "--drift-rounds", "1", "--server-log", server.log(), "--expect", "kv_dtype=f32",
       "--expect", "weight_format=none", "--expect", "graph_mode=off"});
  EXPECT_EQ(run.exit_code, 0) << run.out << run.err;
  EXPECT_THAT(run.err, Not(HasSubstr("left out")));
  for (const char* id : {"determinism/greedy", "determinism/cache", "isolation/cached",
                         "needle/recall", "boundaries/short-prompts"}) {
    EXPECT_EQ(run.check(id).verdict, Verdict::pass) << id;
  }
  EXPECT_EQ(run.check("drift/baseline").evidence.details.at("route"), Json("ids"));
  EXPECT_TRUE(run.record.observations.at("speed/single/warm/0")["request"]["cache_salt"].is_text());
}

TEST(RealVllm, TheGateThatInitWritesPassesFp8AndFailsASwizzledNvfp4) {
  const TempFolder folder;
  const std::string path = folder / "gate.toml";
  Environment environment = {{"PATH", environment_variable("PATH")}};
  {
    const CpuEngine server = CpuEngine::vllm(
        small_model, "--dtype float32 --max-model-len 1024 --served-model-name alias");
    ASSERT_EQ(run_quantgate({"init", server.url(), "--out", path}, environment).exit_code, 0);
  }
  const std::string sized = "reference_tokens = 0\n" + read_file(path);
  environment["OMP_NUM_THREADS"] = "1";
  write_file_atomically(path, sized);
  const Outcome healthy = run_recorded({"gate", path}, environment);
  EXPECT_EQ(healthy.record.verdict(), Verdict::pass) << healthy.out << healthy.err << sized;
  EXPECT_GT(healthy.check("arm/candidate").metrics.at("kl"), 0.002);

  const size_t type = sized.rfind("\"fp8\"");
  write_file_atomically(path, std::string(sized).replace(type, 5, "\"nvfp4\""));
  environment["CACHE_SHIM_FAULT"] = "mild-swizzle";
  const Outcome faulty = run_recorded({"gate", path}, environment);
  EXPECT_EQ(faulty.exit_code, 1) << faulty.out << faulty.err;
  EXPECT_EQ(faulty.check("arm/candidate").evidence.cause, "v-scale-swizzle") << faulty.out;
}

TEST(RealVllm, AnMoeCallsToolsAndIsScored) {
  const CpuEngine server = CpuEngine::vllm(
      "granite-3.1-1b-a400m-instruct",
      "--dtype bfloat16 --max-model-len 4096 --enable-auto-tool-choice --tool-call-parser granite");
  const Outcome run = run_recorded({"audit", server.url(), "--only", "pack/toolcall", "--only",
                                    "pack/agent", "--scenarios", "10", "--max-tokens", "256"});
  EXPECT_EQ(run.record.summary(), "2 checks: 2 measured") << run.out << run.err;
  EXPECT_EQ(run.check("pack/toolcall").metrics.at("passed"), 1) << run.out;
  EXPECT_EQ(run.check("pack/agent").metrics.at("planned"), 1);
}

}  // namespace
}  // namespace quantgate::test
