// What is written for an engine to load, read back by the reader that real checkpoints have proved.

#include "runners/layers/designed_model.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "core/errors.hpp"
#include "core/files.hpp"
#include "reference/squared_error.hpp"
#include "runners/checkpoint/projections.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

using Object = Json::Object;

// Every layer has the same tensors.
Json outline_of(const Json& config, size_t layers) {
  const auto shape = [](size_t rows, size_t columns) { return std::vector{rows, columns}; };
  Object tensors = {{"model.embed_tokens.weight", shape(512, 256)},
                    {"lm_head.weight", shape(512, 256)}};
  for (size_t layer = 0; layer < layers; ++layer) {
    for (const auto& [name, sizes] : Object{{"self_attn.q_proj", shape(256, 256)},
                                            {"self_attn.k_proj", shape(128, 256)},
                                            {"self_attn.v_proj", shape(128, 256)},
                                            {"self_attn.o_proj", shape(256, 256)},
                                            {"mlp.gate_proj", shape(512, 256)},
                                            {"mlp.up_proj", shape(512, 256)},
                                            {"mlp.down_proj", shape(256, 512)}}) {
      tensors[fmt::format("model.layers.{}.{}.weight", layer, name)] = sizes;
    }
  }
  return Object{{"config", config}, {"tensors", tensors}};
}

class Designed : public testing::Test {
 protected:
  void configure(const Json& quantization, size_t layers) {
    Object fields = fixture("layers/dense.json").members();
    fields["num_hidden_layers"] = layers;
    fields["quantization_config"] = quantization;
    write_file_atomically(folder / "config.json", (config = fields).dump());
  }

  TempFolder folder;
  Json config;
};

TEST_F(Designed, EveryFormatReadsBackAsTheValuesThatTheReferenceTakes) {
  for (const auto& [name, quantization] : fixture("layers/quantizations.json").members()) {
    SCOPED_TRACE(name);
    configure(quantization, 1);
    const ModelConfigs configs(folder / "");
    const DesignedModel designed(configs, outline_of(config, 1), 1);
    designed.write([&](const Tensors& shard) {
      write_file_atomically(folder / "model.safetensors", to_safetensors(shard));
    });
    const StoredModel stored(folder / "");
    ASSERT_EQ(stored.weight_count(), designed.matrices().size());
    for (size_t index = 0; index < stored.weight_count(); ++index) {
      const Weight weight = stored.weight(index);
      const DesignedMatrix& matrix = *designed.matrix(weight.place.name);
      ASSERT_TRUE(weight.layout.is_readable()) << matrix.module;
      EXPECT_EQ(weight.layout.is_quantized(), weight.place.is_projection());
      const std::vector<float> read =
          WeightReader(stored, weight).values(0, {0, matrix.rows, 0, matrix.columns});
      EXPECT_LT(rel_l2(read, matrix.values()), 1e-6) << matrix.module;
      if (weight.place.is_projection()) {
        EXPECT_NEAR(std::log2(squared_norm(read) / static_cast<double>(matrix.rows)), 0, 3);
      }
    }
    const Outcome run = run_recorded({"checkpoint", folder / "", "--only", "checkpoint/schemes",
                                      "--only", "checkpoint/fused-scales"});
    EXPECT_NE(run.record.verdict(), Verdict::fail) << run.out;
    EXPECT_EQ(run.check("checkpoint/schemes").verdict, Verdict::pass) << run.out;
  }
}

TEST_F(Designed, ItKeepsLayersUntilItHasEveryFormatAndNamesThoseOfLaterOnes) {
  Object layers;
  for (size_t layer = 0; layer < 12; ++layer) {
    const char* first = layer < 2 ? "FP8" : "NVFP4";
    layers[fmt::format("model.layers.{}.mlp.down_proj", layer)] =
        Object{{"quant_algo", layer == 11 ? "MXFP8" : first}};
  }
  configure(Object{{"quant_algo", "MIXED_PRECISION"}, {"quantized_layers", layers}}, 12);
  const ModelConfigs configs(folder / "config.json");
  const DesignedModel designed(configs, outline_of(config, DesignedModel::most_layers), 1);
  EXPECT_EQ(designed.layers(), 3U);
  EXPECT_THAT(designed.formats_left_out(), testing::ElementsAre("mlp.down_proj as MXFP8 on mxfp8"));
}

TEST_F(Designed, AFormatThatCannotBeWrittenIsAnErrorAndNoOtherFormat) {
  configure(Object{{"quant_method", "bitsandbytes"}, {"ignore", Json::Array(1, "lm_head")}}, 1);
  const ModelConfigs configs(folder / "");
  const DesignedModel designed(configs, outline_of(config, 1), 1);
  EXPECT_THROW(designed.write([](const Tensors&) {}), CheckError);
}

}  // namespace
}  // namespace quantgate::test
