#include "runners/checkpoint/weight_reader.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "core/random.hpp"
#include "reference/minifloat.hpp"
#include "tests/support/tiny_checkpoint.hpp"

namespace quantgate::test {
namespace {

using testing::FloatNear;
using testing::Pointwise;

Weight weight_named(const StoredModel& model, const std::string& module) {
  const auto found = std::ranges::find(model.tensors.weights, module, &StoredWeight::module);
  return model.weight(found - model.tensors.weights.begin());
}

// The whole matrix, and windows that start and end anywhere in a word or a group.
void expect_to_read(const TinyCheckpoint& tiny, const std::string& module, const Matrix& truth,
                    size_t expert = 0) {
  const TempFolder folder;
  const StoredModel model(tiny.write(folder / "model"));
  const Weight weight = weight_named(model, module);
  ASSERT_TRUE(weight.layout.is_readable()) << weight.layout.trouble;
  WeightReader reader(model, weight);
  Random random(1, "windows");
  Window window{0, truth.rows, 0, truth.columns};
  for (int i = 0; i < 30; ++i) {
    std::vector<float> expected;
    for (size_t row = window.row; row < window.row + window.rows; ++row) {
      std::copy_n(&truth.values[row * truth.columns + window.column], window.columns,
                  std::back_inserter(expected));
    }
    ASSERT_THAT(reader.values(expert, window), Pointwise(FloatNear(1e-7F), expected)) << i;
    window.row = random.below(truth.rows);
    window.rows = 1 + random.below(std::min<size_t>(truth.rows - window.row, 40));
    window.column = random.below(truth.columns);
    window.columns = 1 + random.below(truth.columns - window.column);
  }
}

Matrix drawn(size_t rows, size_t columns) {
  Random random(1, "matrix");
  Matrix matrix{rows, columns, std::vector<float>(rows * columns)};
  std::ranges::generate(matrix.values, [&] { return static_cast<float>(0.02 * random.normal()); });
  return matrix;
}

TEST(CheckpointReader, DequantizesEachLayout) {
  const std::string module = TinyCheckpoint::layers + "0.linear_attn.in_proj_qkv";
  for (const auto& [config, quantizer] : std::vector<std::pair<std::string, Quantizer>>{
           {R"({"quant_algo": "NVFP4"})", modelopt_nvfp4},
           {R"({"quant_method": "fp8", "weight_block_size": [128, 128]})", block_fp8},
           {"null", packed_int4},
           {R"({"quant_method": "awq"})", awq_int4},
           {R"({"quant_method": "gptq"})", gptq_in_any_order(4)},
           {R"({"quant_method": "gptq"})", gptq_in_any_order(3)},
           {R"({"quant_method": "gptq"})", gptq_in_any_order(8)}}) {
    SCOPED_TRACE(config);
    TinyCheckpoint tiny;
    tiny.matrices.at(module) = drawn(160, 288);
    tiny.quantize(module, quantizer);
    tiny.declare(config);
    expect_to_read(tiny, module, tiny.matrices.at(module));
  }
}

TEST(CheckpointReader, ReadsWindowsOfLongRows) {
  TinyCheckpoint tiny;
  Matrix wide = drawn(8, 4096);
  tiny.tensors["wide.weight"] = Tensor::of("F32", {8, 4096}, wide.values);
  expect_to_read(tiny, "wide", wide);
}

TEST(CheckpointReader, DequantizesGptOssBlocks) {
  Random random(1, "blocks");
  std::vector<uint8_t> blocks(size_t{2} * 128 * 32);
  std::vector<uint8_t> scales(blocks.size() / 16);
  std::ranges::generate(blocks, [&] { return random.below(256); });
  std::ranges::generate(scales, [&] { return 118 + random.below(4); });
  Matrix second{128, 64};
  for (size_t i = blocks.size(); i < 2 * blocks.size(); ++i) {
    second.values.push_back(std::ldexp(
        static_cast<float>(e2m1.decode(blocks[i / 2] >> 4 * (i % 2) & 0xF)), scales[i / 32] - 127));
  }
  TinyCheckpoint tiny;
  const std::string module = TinyCheckpoint::layers + "0.mlp.experts.down_proj";
  tiny.tensors[module + "_blocks"] = Tensor::of("U8", {2, 128, 2, 16}, blocks);
  tiny.tensors[module + "_scales"] = Tensor::of("U8", {2, 128, 2}, scales);
  expect_to_read(tiny, module, second, 1);
}

TEST(CheckpointReader, GivesEachOfMiMosRanksItsOwnBlocks) {
  Matrix rank = drawn(192, 128);
  Tensors parts = block_fp8(rank);
  TinyCheckpoint tiny;
  tiny.text_config["model_type"] = "mimo_v2";
  tiny.text_config["num_key_value_heads"] = 2;
  const std::string module = TinyCheckpoint::layers + "3.self_attn.qkv_proj";
  for (const auto& [suffix, one] : parts) {
    Tensor& both = tiny.tensors[module + suffix] = one;
    both.shape[0] *= 2;
    std::ranges::copy(one.bytes, std::back_inserter(both.bytes));
  }
  Matrix both{384, 128, rank.values};
  std::ranges::copy(rank.values, std::back_inserter(both.values));
  expect_to_read(tiny, module, both);
}

TEST(CheckpointReader, KnowsAModuleUnderEachOfItsNames) {
  for (const char* name :
       {"model.layers.3.block_sparse_moe.experts.7.w3", "layers.3.ffn.experts.7.w3",
        "language_model.model.layers.3.feed_forward.experts.7.up_proj"}) {
    const ModulePlace place(name);
    EXPECT_EQ(place.name, "layers.3.mlp.experts.7.up_proj");
    EXPECT_EQ(place.path, "mlp.experts.up_proj");
    EXPECT_EQ(place.expert, 7);
  }
  EXPECT_EQ(ModulePlace("mtp.layers.0.mlp.gate").region, Region::draft);
  EXPECT_EQ(ModulePlace("model.vision_tower.encoder.layers.1.mlp.fc1").region, Region::tower);
}

}  // namespace
}  // namespace quantgate::test
