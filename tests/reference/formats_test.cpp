#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <set>

#include "core/text.hpp"
#include "reference/block_format.hpp"
#include "reference/ggml_blocks.hpp"
#include "reference/scale_layout.hpp"
#include "reference/squared_error.hpp"
#include "tests/support/numbers.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

using testing::ElementsAre;
using testing::NanSensitiveDoubleEq;
using testing::UnorderedElementsAre;

TEST(MiniFloat, DecodesEveryCodeAsTheGoldenTableDoes) {
  const Json golden = fixture("golden/decode.json");
  const std::map<std::string, std::function<double(uint8_t)>> decoders = {
      {"e2m1", [](uint8_t code) { return e2m1.decode(code); }},
      {"e4m3", [](uint8_t code) { return e4m3.decode(code); }},
      {"e5m2", [](uint8_t code) { return e5m2.decode(code); }},
      {"e8m0", decode_e8m0}};
  for (const auto& [name, decode] : decoders) {
    const std::vector<float> values = golden_floats(golden.at(name));
    for (size_t code = 0; code < values.size(); ++code) {
      EXPECT_THAT(decode(static_cast<uint8_t>(code)), NanSensitiveDoubleEq(values[code]))
          << name << " code " << code;
    }
  }
}

TEST(MiniFloat, EncodesAsEachLibraryDoes) {
  struct Case {
    const char* name;
    MiniFloat format;
    const char* library;
    Overflow overflow;
  };
  const Json golden = fixture("golden/encode.json");
  for (const Case& one : {Case{"e2m1", e2m1, "ml_dtypes", Overflow::saturate},
                          Case{"e2m1", e2m1, "compressed_tensors", Overflow::saturate},
                          Case{"e4m3", e4m3, "ml_dtypes", Overflow::non_finite},
                          Case{"e4m3", e4m3, "cuda_nosat", Overflow::non_finite},
                          Case{"e4m3", e4m3, "torch", Overflow::saturate},
                          Case{"e4m3", e4m3, "cuda_satfinite", Overflow::saturate},
                          Case{"e5m2", e5m2, "ml_dtypes", Overflow::non_finite},
                          Case{"e5m2", e5m2, "torch", Overflow::non_finite},
                          Case{"e5m2", e5m2, "cuda_satfinite", Overflow::saturate}}) {
    const std::vector<float> inputs = golden_floats(golden.at(one.name).at("input"));
    const std::vector<uint8_t> codes = from_hex(golden.at(one.name).at(one.library).text());
    for (size_t i = 0; i < inputs.size(); ++i) {
      // By value: the libraries disagree on which NaN code to use.
      EXPECT_THAT(one.format.decode(one.format.encode(inputs[i], Ties::to_even, one.overflow)),
                  NanSensitiveDoubleEq(one.format.decode(codes.at(i))))
          << one.name << " " << one.library << " of " << inputs[i];
    }
  }
}

TEST(MiniFloat, RoundsE8M0DownAndUpAsCudaDoes) {
  const Json golden = fixture("golden/encode.json").at("e8m0");
  std::vector<uint8_t> down;
  std::vector<uint8_t> up;
  for (const float input : golden_floats(golden.at("input"))) {
    down.push_back(encode_e8m0_floor(input));
    up.push_back(encode_e8m0_ceil(input));
  }
  EXPECT_EQ(to_hex(down), golden.at("cuda_rz_satfinite").text());
  EXPECT_EQ(to_hex(up), golden.at("cuda_ru_satfinite").text());
}

TEST(MiniFloat, RoundingIsEncodingAndThenDecoding) {
  for (const MiniFloat& format : {e2m1, e4m3, e5m2, fp16}) {
    for (uint16_t code = 0; code < format.max_code; ++code) {
      for (int i = 0; i < 32; ++i) {
        const double size = std::lerp(format.decode(code), format.decode(code + 1), i % 4 / 4.0);
        const double x = i < 16 ? size : -size;
        const auto ties = static_cast<Ties>(i / 4 % 4);
        ASSERT_EQ(std::bit_cast<uint64_t>(double{format.round(x, ties)}),
                  std::bit_cast<uint64_t>(format.decode(format.encode(x, ties))));
      }
    }
  }
}

TEST(MiniFloat, TheQuickBf16RoundingIsTheGeneralOne) {
  for (uint32_t upper = 0; upper < 0x7F7F; ++upper) {
    for (const uint32_t lower : {0U, 0x7FFFU, 0x8000U, 0x8001U}) {
      const auto x = std::bit_cast<float>(upper << 16 | lower);
      ASSERT_EQ(round_to_bf16(-x), bf16.round(-x)) << x;
    }
  }
  EXPECT_TRUE(std::isnan(round_to_bf16(std::bit_cast<float>(0x7FFFFFFFU))));
}

TEST(MiniFloat, EverySixteenBitCodeSurvivesARoundTrip) {
  for (uint32_t code = 0; code <= 0xFFFF; ++code) {
    const auto bits = static_cast<uint16_t>(code);
    ASSERT_THAT(bf16.decode(bits), NanSensitiveDoubleEq(std::bit_cast<float>(code << 16)));
    for (const MiniFloat& format : {fp16, bf16}) {
      if (const double value = format.decode(bits); !std::isnan(value)) {
        ASSERT_EQ(format.encode(value, Ties::to_even, Overflow::non_finite), bits);
      }
    }
  }
  EXPECT_EQ(fp16.decode(0x7BFF), 65504);
  EXPECT_EQ(fp16.decode(1), 0x1p-24);
}

TEST(BlockFormat, WritesAndReadsGgmlsBytes) {
  for (const Json& one : fixture("golden/ggml_blocks.json").at("cases").items()) {
    for (const BlockFormat& format : {ggml_nvfp4, ggml_mxfp4, ggml_q8_0, ggml_q4_0}) {
      const std::string name = one.at("name").text() + " " + std::string(format.name);
      const Json golden = one.at(format.name);
      const std::string bytes = golden.at("bytes").text();
      EXPECT_EQ(dequantize(unpack_ggml(format, from_hex(bytes))),
                golden_floats(golden.at("dequantized")))
          << name;
      if (name != "scale_edges nvfp4") {  // the next test has that one
        EXPECT_EQ(to_hex(pack_ggml(format, quantize(format, golden_floats(one.at("input"))))),
                  bytes)
            << name;
      }
    }
  }
}

TEST(BlockFormat, DiffersFromGgmlOnlyAtItsTwoScaleDefects) {
  const Json edges = fixture("golden/ggml_blocks.json").at("cases").items().back();
  const Quantized ours = quantize(ggml_nvfp4, golden_floats(edges.at("input")));
  const Quantized theirs = unpack_ggml(ggml_nvfp4, from_hex(edges.at("nvfp4").at("bytes").text()));
  std::set<float> stored_instead;
  for (size_t group = 0; group < ours.scales.size(); ++group) {
    const float scale = ours.scales[group];
    if (theirs.scales[group] != scale) {
      EXPECT_TRUE((scale >= 256 && scale <= 416) || scale == 0x1p-6F) << scale;
      stored_instead.insert(theirs.scales[group]);
      continue;
    }
    for (size_t i = 16 * group; i < 16 * group + 16; ++i) {
      EXPECT_EQ(theirs.elements[i], ours.elements[i]);
    }
  }
  EXPECT_THAT(stored_instead, ElementsAre(7 * 0x1p-9F, 448));
}

TEST(BlockFormat, QuantizesAsCompressedTensorsDoes) {
  for (const Json& one : fixture("golden/nvfp4_compressed_tensors.json").at("cases").items()) {
    SCOPED_TRACE(one.at("name").text());
    const Quantized ours = quantize(compressed_tensors_nvfp4, golden_floats(one.at("input")),
                                    golden_float(one.at("global_scale")));
    std::vector<float> scales;
    for (const uint8_t code : from_hex(one.at("scales").text())) {
      scales.push_back(static_cast<float>(e4m3.decode(code)));
    }
    std::vector<float> elements;
    for (const uint8_t pair : from_hex(one.at("packed").text())) {
      elements.push_back(static_cast<float>(e2m1.decode(pair & 15)));
      elements.push_back(static_cast<float>(e2m1.decode(pair >> 4)));
    }
    EXPECT_EQ(ours.scales, scales);
    EXPECT_EQ(ours.elements, elements);
    EXPECT_EQ(dequantize(ours), golden_floats(one.at("dequantized")));
  }
}

TEST(BlockFormat, LosesWhatANumPyEmulationLosesOnGaussianData) {
  const std::vector<float> values = gaussian(1 << 18);
  constexpr BlockFormat eased{"mxfp4", 32, Element::fp4, ScaleRule::eased_e8m0};
  for (const auto& [format, floor] :
       {std::pair{ggml_nvfp4, 0.0951}, std::pair{ggml_mxfp4, 0.1149}, std::pair{ggml_q8_0, 0.00535},
        std::pair{ggml_q4_0, 0.0859}, std::pair{mxfp4, 0.115}, std::pair{eased, 0.112},
        std::pair{mxfp8, 0.0265}, std::pair{plain_fp8, 0.0265}, std::pair{plain_fp8_e5m2, 0.0527},
        std::pair{plain_bf16, 0.00166}}) {
    EXPECT_NEAR(rel_l2(dequantize(quantize(format, values)), values), floor, floor / 100);
  }
}

TEST(BlockFormat, ToleratesEitherSideOfATieAndNothingElse) {
  std::vector<float> group(16);
  group[0] = 6 * 1.0625F;
  EXPECT_THAT(tolerance_for(ggml_nvfp4, group).scales, UnorderedElementsAre(1, 1.125));
  group[0] = 6 * 1.062F;
  EXPECT_THAT(tolerance_for(ggml_nvfp4, group).scales, ElementsAre(1));

  group.assign(32, 0);
  group[0] = 8;
  EXPECT_THAT(tolerance_for(ggml_q4_0, group).scales, ElementsAre(-1));
  group[1] = -8;
  EXPECT_THAT(tolerance_for(ggml_q4_0, group).scales, UnorderedElementsAre(-1, 1));
}

TEST(BlockFormat, TheThreeMxScaleRulesPartAtSixAndSeven) {
  const auto scales = [](float largest) {
    std::vector<float> group(32, largest);
    std::vector<float> found;
    for (const ScaleRule rule :
         {ScaleRule::floor_e8m0, ScaleRule::eased_e8m0, ScaleRule::ceil_e8m0}) {
      found.push_back(quantize({"mxfp4", 32, Element::fp4, rule}, group).scales[0]);
    }
    return found;
  };
  EXPECT_THAT(scales(6), ElementsAre(1, 1, 1));
  EXPECT_THAT(scales(6.5), ElementsAre(1, 1, 2));
  EXPECT_THAT(scales(7), ElementsAre(1, 2, 2));
  EXPECT_THAT(scales(8), ElementsAre(2, 2, 2));
}

TEST(BlockFormat, RefusesPartOfAGroup) {
  EXPECT_THROW(quantize(ggml_nvfp4, gaussian(24)), std::invalid_argument);
  EXPECT_THROW(pack_ggml(ggml_nvfp4, quantize(ggml_nvfp4, gaussian(96))), std::invalid_argument);
}

TEST(ScaleLayout, TheSwizzleIsVllmsFormula) {
  for (const size_t groups : {4, 8, 16}) {
    const ScaleGrid grid{16, 3, groups};
    const std::vector<size_t> stored_at = v_scale_swizzle(grid);
    for (size_t i = 0; i < grid.cells(); ++i) {
      const auto [t, head, s] = grid.cell(i);
      const size_t quarter = groups / 4;
      ASSERT_EQ(stored_at[i], grid.index({t / 4 * 4 + s / quarter, head, s % quarter * 4 + t % 4}));
    }
    EXPECT_EQ(inverse_permutation(stored_at) == stored_at, groups == 4);
  }
}

}  // namespace
}  // namespace quantgate::test
