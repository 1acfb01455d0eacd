#include <gmock/gmock.h>

#include <cmath>

#include "probes/probes.hpp"
#include "reference/ggml_blocks.hpp"
#include "tests/support/product.hpp"
#include "tests/support/real_engine.hpp"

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

TEST(RealGgml, FailsOnlyWhereItsNvfp4ScaleEncoderIsWrong) {
  for (const char* seed : {"1", "2", "3"}) {
    const Outcome run = probe_real_ggml({"--seed", seed});
    EXPECT_EQ(run.exit_code, 1);
    ASSERT_EQ(run.record.checks.size(), 12U);
    for (const CheckRow& row : run.record.checks) {
      const bool defective = row.id == "kv-write/nvfp4/scale-sweep";
      EXPECT_EQ(row.judgement.verdict, defective ? Verdict::fail : Verdict::pass) << row.id;
    }
    EXPECT_THAT(run.check("kv-write/nvfp4/scale-sweep").summary,
                HasSubstr("scales 252 to 424 are stored as 448; scale 0.0151 is stored as 0.0137"));
    EXPECT_NEAR(run.check("kv-write/nvfp4/rel-l2").metrics.at("rel_l2"), 0.095, 0.003);
  }
}

TEST(RealGgml, APlantedSwizzleIsNamedAndUndoneInEveryFormat) {
  const Outcome run = probe_real_ggml({"--plant", "scale-swizzle"});
  for (const char* format : formats) {
    const Judgement& map = run.check(id_of(format, "scale-map"));
    EXPECT_EQ(map.verdict, Verdict::fail);
    EXPECT_EQ(map.evidence.at("map").text(), "v-scale-swizzle");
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
  const Outcome run = probe_real_ggml({"--ggml-device", "BLAS"});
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

// A writer made of the reference, for conventions and faults that real ggml does not have.
class EmulatedWriter : public KernelBackend {
 public:
  using Quantizer = std::function<Quantized(BlockFormat, const std::vector<float>&, ScaleGrid)>;

  explicit EmulatedWriter(Quantizer quantizer) : quantizer_(std::move(quantizer)) {}

  Settings describe() const override { return {}; }
  std::optional<std::string> cannot_write(const BlockFormat& /*any*/) override { return {}; }

  std::vector<uint8_t> write_cache(const CacheWrite& write) override {
    const size_t width = write.shape.token_values();
    std::vector<float> values(write.rows.size());
    for (size_t i = 0; i < values.size(); ++i) {
      values[write.slots[i / width] * width + i % width] = write.rows[i];
    }
    const ScaleGrid grid = ScaleGrid::of(write.shape, write.format.group_size);
    return pack_ggml(write.format, quantizer_(write.format, values, grid));
  }

 private:
  Quantizer quantizer_;
};

std::map<std::string, Judgement> probe_emulated(const EmulatedWriter::Quantizer& quantizer,
                                                uint64_t seed = 1) {
  EmulatedWriter writer(quantizer);
  Observations observations;
  Recorder recorder(observations, seed);
  std::map<std::string, Judgement> judgements;
  for (const Probe& probe : all_probes()) {
    probe.observe(writer, recorder);
    judgements[probe.id] = probe.judge(observations);
  }
  return judgements;
}

TEST(Probes, PassWritersWithOtherCorrectConventions) {
  for (uint64_t seed = 0; seed < 16; ++seed) {
    const auto judgements = probe_emulated(
        [seed](BlockFormat format, const std::vector<float>& values, ScaleGrid) {
          format.element_ties = static_cast<Ties>(seed % 4);
          format.scale_ties = static_cast<Ties>(seed / 4);
          format.elements_use_unrounded_scale &= seed % 3 == 0;
          return quantize(format, values);
        },
        seed);
    for (const auto& [id, judgement] : judgements) {
      EXPECT_EQ(judgement.verdict, Verdict::pass) << seed << " " << id << ": " << judgement.summary;
    }
  }
}

TEST(Probes, CatchScalesRoundedDownThoughTheWholeErrorHardlyMoves) {
  const auto judgements =
      probe_emulated([](BlockFormat format, const std::vector<float>& values, ScaleGrid) {
        Quantized stored = quantize(format, values);
        for (size_t i = 0; format.name == "nvfp4" && i < values.size(); ++i) {
          float& scale = stored.scales[i / 16];
          const auto group = std::span(values).subspan(i / 16 * 16, 16);
          if (std::ranges::all_of(group, [&](float x) { return std::abs(x) < 6 * scale; })) {
            scale = static_cast<float>(e4m3.decode(static_cast<uint16_t>(e4m3.encode(scale) - 1)));
          }
          stored.elements[i] = e2m1.round(values[i] / scale);
        }
        return stored;
      });
  const Judgement& error = judgements.at("kv-write/nvfp4/rel-l2");
  EXPECT_EQ(error.verdict, Verdict::fail);
  EXPECT_LT(error.metrics.at("rel_l2"), 0.1);
  EXPECT_EQ(judgements.at("kv-write/nvfp4/scale-sweep").verdict, Verdict::fail);
}

TEST(Probes, TellTheInverseSwizzleFromTheSwizzleAndSayWhenItIsNotAll) {
  const auto judgements =
      probe_emulated([](BlockFormat format, const std::vector<float>& values, ScaleGrid grid) {
        const Quantized linear = quantize(format, values);
        Quantized stored = linear;
        const auto from = v_scale_swizzle({grid.tokens / 4 * 4, grid.heads, grid.groups});
        for (size_t cell = 0; cell < from.size(); ++cell) {
          stored.scales[cell] = linear.scales[from[cell]];
        }
        std::reverse(stored.elements.begin(), stored.elements.end());
        return stored;
      });
  const Judgement& map = judgements.at("kv-write/nvfp4/scale-map");
  EXPECT_EQ(map.evidence.at("map").text(), "inverse-v-scale-swizzle");
  EXPECT_THAT(map.summary, HasSubstr("more than this is wrong"));
}

TEST(Probes, FailAWriterThatStoresOnlyZeros) {
  for (const auto& [id, judgement] :
       probe_emulated([](BlockFormat format, const std::vector<float>&values, ScaleGrid) {
         return quantize(format, std::vector<float>(values.size()));
       })) {
    EXPECT_EQ(judgement.verdict, Verdict::fail) << id;
  }
}

}  // namespace
}  // namespace quantgate::test
