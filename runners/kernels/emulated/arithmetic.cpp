#include "runners/kernels/emulated/arithmetic.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace quantgate {
namespace {

float divide(float a, float b, const Arithmetic& arithmetic) {
  return arithmetic.reciprocal ? a * (1 / b) : a / b;
}

}  // namespace

float accumulated(float sum, const Arithmetic& arithmetic) {
  const int dropped = 24 - arithmetic.accumulator_bits;
  const auto bits = std::bit_cast<uint32_t>(sum);
  return dropped == 0
             ? sum
             : std::bit_cast<float>((bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1U)) >>
                                    dropped << dropped);
}

std::vector<float> operand(std::vector<float> values, const Arithmetic& arithmetic) {
  return rounded(std::move(values),
                 arithmetic.bf16_operands ? Precision::bfloat16 : Precision::float64);
}

float sum_of_products(const float* a, const float* b, size_t size, const Arithmetic& arithmetic) {
  constexpr size_t step = 16;
  std::array<float, 4> parts{};
  for (size_t i = 0; i < size / step; ++i) {
    const size_t start = step * (arithmetic.order == SumOrder::backward ? size / step - 1 - i : i);
    std::array<float, 4> lanes{};
    for (size_t j = 0; j < step; j += lanes.size()) {
      for (size_t lane = 0; lane < lanes.size(); ++lane) {
        lanes[lane] += a[start + j + lane] * b[start + j + lane];
      }
    }
    float& sum = parts[arithmetic.order == SumOrder::split ? i % parts.size() : 0];
    sum = accumulated(sum + ((lanes[0] + lanes[2]) + (lanes[1] + lanes[3])), arithmetic);
  }
  return (parts[0] + parts[1]) + (parts[2] + parts[3]);
}

float quantize_group(const BlockFormat& format, std::span<const float> group, float global,
                     float peak, const Arithmetic& arithmetic, std::span<float> elements) {
  float scale = 1;
  if (format.scale_rule == ScaleRule::nearest_e4m3) {
    const float largest =
        std::abs(std::ranges::max(group, {}, [](float x) { return std::abs(x); }));
    scale = e4m3.round(divide(divide(largest, peak, arithmetic), global, arithmetic),
                       format.scale_ties);
  } else if (format.has_scales()) {
    scale = quantize(format, group, 1 / global).scales[0];
  }
  for (size_t i = 0; i < group.size(); ++i) {
    elements[i] =
        scale == 0 ? 0 : format.round_element(divide(group[i], scale * global, arithmetic));
  }
  return scale;
}

std::vector<float> quantize_activations(const ActivationFormat& activations,
                                        std::vector<float> rows, size_t columns, float global,
                                        const Arithmetic& arithmetic) {
  if (!activations.block) {
    return rows;
  }
  BlockFormat format = *activations.block;
  format.group_size = format.group_size == 0 ? columns : format.group_size;
  for (size_t start = 0; start < rows.size(); start += format.group_size) {
    const std::span group = std::span(rows).subspan(start, format.group_size);
    const float scale = quantize_group(format, group, global, 6, arithmetic, group);
    std::ranges::for_each(group, [&](float& element) { element *= scale * global; });
  }
  return rows;
}

}  // namespace quantgate
