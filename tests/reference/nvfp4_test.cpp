#include "reference/nvfp4.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "reference/weights.hpp"
#include "tests/support/numbers.hpp"

namespace quantgate::test {
namespace {

// Every scale and every tie between scales, each with every tie between elements; then their
// neighbours, zeros, overflow and ordinary data. The groups do not fill whole chunks.
std::vector<float> hard_values() {
  std::vector<float> values = gaussian(size_t{16} * 1001);
  for (uint16_t code = 0; code < e4m3.max_code; ++code) {
    for (const double scale :
         {e4m3.decode(code), (e4m3.decode(code) + e4m3.decode(code + 1)) / 2}) {
      for (const float toward : {0.0F, NAN, INFINITY}) {
        for (const double element : {6.0, 0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0}) {
          const auto exact = static_cast<float>(element * scale);
          const float value = std::isnan(toward) ? exact : std::nextafter(exact, toward);
          values.insert(values.end(), {value, -value});
        }
      }
    }
  }
  values.insert(values.begin(), 16, 3e38F);
  return values;
}

// One group is too few values for SIMD.
Quantized group_by_group(const BlockFormat& format, std::span<const float> values,
                         float global_scale) {
  Quantized all{.global_scale = global_scale};
  for (size_t start = 0; start < values.size(); start += 16) {
    const Quantized one = quantize(format, values.subspan(start, 16), global_scale);
    all.scales.push_back(one.scales[0]);
    all.elements.insert(all.elements.end(), one.elements.begin(), one.elements.end());
  }
  return all;
}

void expect_the_plain_result(const BlockFormat& format, const std::vector<float>& values,
                             float global_scale) {
  const Quantized plain = group_by_group(format, values, global_scale);
  Weights packed({{format}}, values.size() / 16, 16);
  packed.store(plain);
  on_every_simd_target([&] {
    std::vector<uint8_t> bytes(packed.bytes.size());
    const std::span codes = std::span(bytes).first(values.size() / 2);
    const std::span scales = std::span(bytes).subspan(values.size() / 2);
    quantize_nvfp4(format, values, global_scale, codes, scales, 3);
    EXPECT_TRUE(bytes == packed.bytes);
    std::vector<float> decoded(values.size());
    dequantize_nvfp4(codes, scales, global_scale, decoded, 3);
    EXPECT_TRUE(decoded == dequantize(plain));
    const Quantized whole = quantize(format, values, global_scale);
    EXPECT_TRUE(whole.scales == plain.scales && whole.elements == plain.elements);
  });
}

TEST(Nvfp4, EverySimdTargetGivesThePlainBytesUnderEveryConvention) {
  const std::vector<float> values = hard_values();
  for (int i = 0; i < 16; ++i) {
    BlockFormat format = i % 3 == 0 ? compressed_tensors_nvfp4 : nvfp4;
    format.element_ties = static_cast<Ties>(i % 4);
    format.scale_ties = static_cast<Ties>(i / 4);
    format.smallest_scale = i == 5 ? 0x1p-6F : 0;
    for (const float global_scale : {1.0F, 0.25F, 533.7F}) {
      SCOPED_TRACE(testing::Message() << "convention " << i << ", global scale " << global_scale);
      expect_the_plain_result(format, values, global_scale);
    }
  }
}

TEST(Nvfp4, ThreadsShareALargeTensor) {
  expect_the_plain_result(nvfp4, gaussian(size_t{16} * 40007), 600);
}

TEST(Nvfp4, ValuesThatAreNotFiniteComeOutAsFromThePlainLoops) {
  for (const float wrong : {NAN, INFINITY}) {
    std::vector<float> values = gaussian(4096);
    values[96] = wrong;
    EXPECT_THAT(dequantize(quantize(nvfp4, values)),
                testing::Pointwise(testing::NanSensitiveFloatEq(),
                                   dequantize(group_by_group(nvfp4, values, 1))));
  }
}

TEST(Nvfp4, RefusesBuffersOfTheWrongSizeAndOtherFormats) {
  std::vector<uint8_t> codes(16);
  std::vector<uint8_t> scales(2);
  EXPECT_THROW(quantize_nvfp4(nvfp4, gaussian(48), 1, codes, scales), std::invalid_argument);
  EXPECT_THROW(quantize_nvfp4(mxfp4, gaussian(32), 1, codes, scales), std::invalid_argument);
}

}  // namespace
}  // namespace quantgate::test
