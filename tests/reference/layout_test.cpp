#include <gmock/gmock.h>

#include "core/text.hpp"
#include "reference/paged_cache.hpp"
#include "reference/squared_error.hpp"
#include "reference/weights.hpp"
#include "tests/support/numbers.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

using testing::ElementsAre;

TEST(PagedCache, PlanesAreVllmsFourRegionPage) {
  constexpr size_t tokens = 8;
  constexpr size_t heads = 3;
  constexpr size_t size = 128;
  constexpr size_t groups = size / 16;
  constexpr size_t side_bytes = heads * tokens * (size / 2 + groups);
  for (const RowOrder order : {RowOrder::nhd, RowOrder::hnd}) {
    const auto row = [&](size_t t, size_t h) {
      return order == RowOrder::nhd ? t * heads + h : h * tokens + t;
    };
    const PagedCache cache({{nvfp4}, order, true}, {2, tokens, heads, size});
    ASSERT_EQ(cache.bytes.size(), 4 * side_bytes);
    for (size_t i = 0; i < cache.grid().cells(); ++i) {
      const auto [slot, h, s] = cache.grid().cell(i);
      const size_t t = slot % tokens;
      const size_t k = slot / tokens * 2 * side_bytes;
      const size_t v = k + side_bytes;
      const size_t plane = heads * tokens * size / 2;
      ASSERT_EQ(cache.place(Side::k, {slot, h, s}).elements, k + row(t, h) * size / 2 + 8 * s);
      ASSERT_EQ(cache.place(Side::v, {slot, h, s}).elements, v + row(t, h) * size / 2 + 8 * s);
      ASSERT_EQ(cache.place(Side::k, {slot, h, s}).scale, k + plane + row(t, h) * groups + s);
      ASSERT_EQ(cache.place(Side::v, {slot, h, s}).scale,
                v + plane + row(t / 4 * 4 + s / (groups / 4), h) * groups + 4 * (s % (groups / 4)) +
                    t % 4);
    }
  }
}

TEST(PagedCache, EveryFormatReadsBackWhatWasStoredInEveryLayout) {
  for (const BlockFormat& block : {nvfp4, mxfp4, mxfp8, ggml_q8_0, ggml_q4_0, plain_fp8,
                                   plain_fp8_e5m2, plain_f16, plain_bf16}) {
    for (int i = 0; i < 12; ++i) {
      PagedCache cache({{block, static_cast<Packing>(i % 2), static_cast<Nibbles>(i % 3)},
                        static_cast<RowOrder>(i / 6),
                        i % 4 > 1},
                       {2, 4, 3, 128});
      const Quantized k = quantize(block, gaussian(cache.shape.values(), 1));
      const Quantized v = quantize(block, gaussian(cache.shape.values(), 2));
      cache.store(Side::k, k);
      cache.store(Side::v, v);
      ASSERT_EQ(cache.read(Side::k), dequantize(k)) << block.name << i;
      ASSERT_EQ(cache.read(Side::v), dequantize(v)) << block.name << i;
    }
  }
}

TEST(PagedCache, SwizzledScalesReadAsLinearLoseAThird) {
  PagedCache cache({{nvfp4}, RowOrder::hnd, true}, {16, 16, 8, 128});
  const std::vector<float> values = gaussian(cache.shape.values());
  cache.write(Side::v, values);
  EXPECT_NEAR(rel_l2(cache.read(Side::v), values), 0.095, 0.001);
  cache.format.v_scales_swizzled = false;
  EXPECT_NEAR(rel_l2(cache.read(Side::v), values), 0.334, 0.01);
}

TEST(PagedCache, AWriteSkipsNegativeSlotsAndRefusesThoseOutside) {
  PagedWrite write{PagedCache({{plain_fp8}}, {1, 2, 1, 16}),
                   std::vector<float>(32, 1),
                   std::vector<float>(32, 2),
                   {-1, 1}};
  EXPECT_EQ(to_hex(write_tokens(write).bytes),
            repeated("00", 16) + repeated("38", 16) + repeated("00", 16) + repeated("40", 16));
  write.slots[0] = 2;
  EXPECT_THROW(write_tokens(write), std::out_of_range);
}

TEST(Weights, HoldTheBytesOfACompressedTensorsCheckpoint) {
  const WeightFormat format{{compressed_tensors_nvfp4, Packing::planes, Nibbles::even_low,
                             GlobalScope::tensor, GlobalSense::divides}};
  for (const Json& one : fixture("golden/nvfp4_compressed_tensors.json").at("cases").items()) {
    SCOPED_TRACE(one.at("name").text());
    const std::vector<float> input = golden_floats(one.at("input"));
    const float global_scale = golden_float(one.at("global_scale"));
    Weights weights(format, input.size() / 16, 16);
    if (global_scale == 1) {
      weights.store(quantize(compressed_tensors_nvfp4, input));
    } else {
      weights.write(input);
    }
    EXPECT_THAT(weights.global.values, ElementsAre(global_scale));
    EXPECT_EQ(to_hex(weights.bytes), one.at("packed").text() + one.at("scales").text());
    EXPECT_EQ(weights.read(), golden_floats(one.at("dequantized")));
  }
}

TEST(Weights, AGlobalScaleMeansTheSameEitherWayRound) {
  const std::vector<float> values = gaussian(4096);
  Weights multiplied({{.block = nvfp4, .global_scope = GlobalScope::tensor}}, 64, 64);
  Weights divided(
      {{.block = nvfp4, .global_scope = GlobalScope::tensor, .global_sense = GlobalSense::divides}},
      64, 64);
  multiplied.write(values);
  divided.write(values);
  EXPECT_FLOAT_EQ(multiplied.global.values.at(0) * divided.global.values.at(0), 1);
  EXPECT_GT(divided.global.values.at(0), 500);
  EXPECT_LT(rel_l2(multiplied.read(), divided.read()), 1e-6);
}

TEST(Weights, Fp8HasOneScaleForEachTileOfItsScope) {
  constexpr size_t rows = 200;
  constexpr size_t columns = 320;
  std::vector<float> values = gaussian(rows * columns);
  values[130 * columns + 300] = 896;
  struct Case {
    GlobalScope scope;
    size_t scales;
    size_t tile_of_outlier;
  };
  for (const Case& one :
       {Case{GlobalScope::tensor, 1, 0}, Case{GlobalScope::projection, 2, 1},
        Case{GlobalScope::channel, rows, 130}, Case{GlobalScope::block_128x128, 6, 5}}) {
    Weights weights({{.block = plain_fp8, .global_scope = one.scope}}, rows, columns, 2);
    weights.write(values);
    ASSERT_EQ(weights.global.values.size(), one.scales);
    EXPECT_EQ(weights.global.values[one.tile_of_outlier], 2);
    EXPECT_EQ(
        std::ranges::count_if(weights.global.values, [](float scale) { return scale > 0.02; }), 1);
    const std::vector<float> read = weights.read();
    EXPECT_EQ(read[130 * columns + 300], 896);
    EXPECT_NEAR(
        rel_l2(std::span(read).first(100 * columns), std::span(values).first(100 * columns)),
        0.0265, 0.001);
  }

  PagedCache cache({{.block = plain_fp8, .global_scope = GlobalScope::head}}, {1, 1, 2, 16});
  cache.global(Side::k).values = {0.5, 4};
  cache.write(Side::k, std::vector<float>(32, 2));
  EXPECT_EQ(to_hex(std::span(cache.bytes).first(32)), repeated("48", 16) + repeated("30", 16));
}

TEST(ScaleTiles, AreThePaddedMatrixReshapedAndTransposed) {
  // [row tiles, 4, 32, column tiles, 4] stored as [row tiles, column tiles, 32, 4, 4]
  const TiledScales large{ScaleTiling::tiles_128x4, 200, 10};
  ASSERT_EQ(large.size(), 256U * 12);
  for (size_t i = 0; i < large.size(); ++i) {
    ASSERT_EQ(large.index(i / 1536 * 128 + i / 4 % 4 * 32 + i / 16 % 32, i / 512 % 3 * 4 + i % 4),
              i);
  }
  // [row tiles, 8, column tiles, 4] stored as [row tiles, column tiles, 8, 4]
  const TiledScales small{ScaleTiling::tiles_8x4, 9, 5};
  ASSERT_EQ(small.size(), 16U * 8);
  for (size_t i = 0; i < small.size(); ++i) {
    ASSERT_EQ(small.index(i / 64 * 8 + i / 4 % 8, i / 32 % 2 * 4 + i % 4), i);
  }
}

}  // namespace
}  // namespace quantgate::test
