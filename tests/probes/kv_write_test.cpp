#include <gmock/gmock.h>

#include <cmath>

#include "reference/ggml_blocks.hpp"
#include "tests/support/probing.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

// A writer made of the reference, for conventions and faults that real ggml does not have. It has
// only the one-sided interface.
class EmulatedWriter : public KernelBackend {
 public:
  using Quantizer = std::function<Quantized(BlockFormat, const std::vector<float>&, ScaleGrid)>;

  explicit EmulatedWriter(Quantizer quantizer) : quantizer_(std::move(quantizer)) {}

  Settings describe() const override { return {}; }
  std::optional<std::string> cannot_write(const BlockFormat& /*any*/) override { return {}; }

  std::vector<uint8_t> write_cache(const CacheWrite& write) override {
    const size_t width = write.shape.token_values();
    std::vector<float> values(write.shape.values());
    for (size_t i = 0; i < write.rows.size(); ++i) {
      values[write.slots[i / width] * width + i % width] = write.rows[i];
    }
    const ScaleGrid grid = ScaleGrid::of(write.shape, write.format.group_size);
    const std::vector<uint8_t> written =
        pack_ggml(write.format, quantizer_(write.format, values, grid));
    std::vector<uint8_t> cache = write.cache;
    const size_t token_bytes = cache.size() / write.shape.tokens;
    for (const int64_t slot : write.slots) {
      std::copy_n(&written[slot * token_bytes], token_bytes, &cache[slot * token_bytes]);
    }
    return cache;
  }

 private:
  Quantizer quantizer_;
};

std::map<std::string, Judgement> probe_emulated(const EmulatedWriter::Quantizer& quantizer,
                                                const std::string& glob = "kv-write/nvfp4/*",
                                                uint64_t seed = 1) {
  EmulatedWriter writer(quantizer);
  std::map<std::string, Judgement> judgements = probe(writer, glob, seed).by_id;
  std::erase_if(judgements,
                [](const auto& check) { return check.second.verdict == Verdict::skipped; });
  EXPECT_GE(judgements.size(), 5U);
  return judgements;
}

TEST(Probes, PassWritersWithOtherCorrectConventions) {
  for (const uint64_t seed : {0, 3, 5, 10, 14, 15}) {
    const auto judgements = probe_emulated(
        [seed](BlockFormat format, const std::vector<float>& values, ScaleGrid) {
          format.element_ties = static_cast<Ties>(seed % 4);
          format.scale_ties = static_cast<Ties>(seed / 4);
          format.elements_use_unrounded_scale &= seed % 3 == 0;
          return quantize(format, values);
        },
        "*", seed);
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
        std::ranges::reverse(stored.elements);
        return stored;
      });
  const Judgement& map = judgements.at("kv-write/nvfp4/scale-map");
  EXPECT_EQ(map.evidence.details.at("map").text(), "inverse-v-scale-swizzle");
  EXPECT_THAT(map.summary, HasSubstr("more than this is wrong"));
}

TEST(Probes, PassASearchForBetterScalesThatWasNeverDeclared) {
  for (const auto& [id, judgement] :
       probe_emulated([](BlockFormat format, const std::vector<float>&values, ScaleGrid) {
         format.four_over_six = true;
         return quantize(format, values);
       })) {
    EXPECT_EQ(judgement.verdict, Verdict::pass) << id << ": " << judgement.summary;
  }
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
