#include "reference/block_format.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>

#include "reference/encoding.hpp"
#include "reference/nvfp4.hpp"
#include "reference/squared_error.hpp"

namespace quantgate {
namespace {

// The first value of the largest magnitude, with its sign.
float extreme_of(std::span<const float> group) {
  float largest = 0;
  for (const float value : group) {
    largest = std::max(largest, std::abs(value));
  }
  const auto first = std::ranges::find(group, largest, [](float value) { return std::abs(value); });
  return first == group.end() ? group.front() : *first;
}

float scale_for_extreme(const BlockFormat& format, float extreme) {
  if (!format.has_scales()) {
    return 1;
  }
  if (format.scale_rule == ScaleRule::floor_e8m0 || format.scale_rule == ScaleRule::eased_e8m0) {
    const float scale = std::ldexp(std::abs(extreme), -std::ilogb(format.peak()));
    return format.scale_rule == ScaleRule::eased_e8m0 ? scale / 0.875F : scale;
  }
  return (format.element == Element::int4 ? extreme : std::abs(extreme)) / format.peak();
}

float round_scale(const BlockFormat& format, double scale) {
  if (!format.has_scales()) {
    return 1;
  }
  if (format.scale_rule == ScaleRule::exact_fp32) {
    return static_cast<float>(scale);
  }
  if (is_e8m0(format.scale_rule)) {
    const bool up = format.scale_rule == ScaleRule::ceil_e8m0;
    return static_cast<float>(decode_e8m0(up ? encode_e8m0_ceil(scale) : encode_e8m0_floor(scale)));
  }
  const MiniFloat& type = format.scale_rule == ScaleRule::nearest_e4m3 ? e4m3 : fp16;
  const float rounded = type.round(
      std::abs(scale) < format.smallest_scale ? format.smallest_scale : scale, format.scale_ties);
  return rounded == 0 && format.scale_instead_of_zero != 0 ? format.scale_instead_of_zero : rounded;
}

float ratio_of(float value, float scale) {
  return scale == 0 ? 0 : value / scale;
}

// Fills `elements`, and returns the rounded scale.
float round_group(const BlockFormat& format, std::span<const float> group, float unrounded,
                  float global_scale, std::span<float> elements) {
  const float scale = round_scale(format, unrounded);
  const float divisor = (format.elements_use_unrounded_scale ? unrounded : scale) / global_scale;
  std::ranges::transform(group, elements.begin(), [&](float value) {
    return format.round_element(ratio_of(value, divisor));
  });
  return scale;
}

// A kernel's own output may be quantized, so NaN must come out as it does from the plain loops.
bool suits_simd(const BlockFormat& format, std::span<const float> values, float global_scale) {
  constexpr size_t fewest_values = 512;  // its chunk
  return values.size() >= fewest_values && has_simd_quantizer(format) &&
         std::isnormal(global_scale) && global_scale > 0 && std::isfinite(squared_norm(values));
}

Quantized quantize_with_simd(const BlockFormat& format, std::span<const float> values,
                             float global_scale) {
  const size_t groups = values.size() / format.group_size;
  std::vector<uint8_t> bytes(groups + values.size() / 2);
  quantize_nvfp4(format, values, global_scale, std::span(bytes).subspan(groups),
                 std::span(bytes).first(groups), 1);
  Quantized result = Encoding{format}.load(groups, bytes, [&](size_t group) {
    return GroupPlace{group, groups + 8 * group};
  });
  result.global_scale = global_scale;
  return result;
}

constexpr float six_over_four = 1.5;

std::array<double, 2> nudges(const BlockFormat& format) {
  return {1 - format.slack(), 1 + format.slack()};
}

double worst_squared_error(const BlockFormat& format, std::span<const float> group, float scale,
                           float unrounded) {
  const std::array divisors = {scale, unrounded};
  double sum = 0;
  for (const float value : group) {
    double worst = 0;
    for (const float divisor :
         std::span(divisors).first(format.elements_use_unrounded_scale ? 2 : 1)) {
      for (const double nudge : nudges(format)) {
        const float decoded = format.round_element(ratio_of(value, divisor) * nudge) * scale;
        worst = std::max(worst, std::abs(static_cast<double>(decoded) - value));
      }
    }
    sum += worst * worst;
  }
  return sum;
}

}  // namespace

const MiniFloat* minifloat_of(Element element) {
  constexpr std::array<const MiniFloat*, 7> types = {&e2m1, nullptr, nullptr, &e4m3,
                                                     &e5m2, &fp16,   &bf16};
  return types.at(static_cast<size_t>(element));
}

size_t bits_of(Element element) {
  if (const MiniFloat* type = minifloat_of(element)) {
    return 1 + type->exponent_bits + type->mantissa_bits;
  }
  return element == Element::int8 ? 8 : 4;
}

bool is_e8m0(ScaleRule rule) {
  return rule == ScaleRule::floor_e8m0 || rule == ScaleRule::ceil_e8m0 ||
         rule == ScaleRule::eased_e8m0;
}

double BlockFormat::slack() const {
  return divides_in_bf16 ? 0x1p-7 : rounding_slack;  // two roundings of 2^-8
}

float BlockFormat::peak() const {
  if (const MiniFloat* type = minifloat_of(element)) {
    return static_cast<float>(type->largest());
  }
  return element == Element::int8 ? 127 : -8;
}

float BlockFormat::round_element(double ratio) const {
  if (const MiniFloat* type = minifloat_of(element)) {
    return type->round(ratio, element_ties);
  }
  const double whole = round_nearest(ratio, element_ties);
  return static_cast<float>(element == Element::int8 ? std::clamp(whole, -127.0, 127.0)
                                                     : std::clamp(whole, -8.0, 7.0));
}

float unrounded_scale(const BlockFormat& format, std::span<const float> group) {
  return format.has_scales() ? scale_for_extreme(format, extreme_of(group)) : 1;
}

Quantized quantize(const BlockFormat& format, std::span<const float> values, float global_scale) {
  if (values.size() % format.group_size != 0) {
    throw std::invalid_argument("the values do not fill whole groups");
  }
  if (suits_simd(format, values, global_scale)) {
    return quantize_with_simd(format, values, global_scale);
  }
  Quantized result{.global_scale = global_scale};
  result.elements.reserve(values.size());
  for (size_t start = 0; start < values.size(); start += format.group_size) {
    const auto group = values.subspan(start, format.group_size);
    result.elements.resize(start + group.size());
    const auto elements = std::span(result.elements).subspan(start);
    const float unrounded = unrounded_scale(format, group) * global_scale;
    const auto loss = [&](float candidate) {
      const float scale =
          round_group(format, group, candidate, global_scale, elements) / global_scale;
      std::ranges::for_each(elements, [&](float& element) { element *= scale; });
      return squared_error(elements, group);
    };
    const bool four = format.four_over_six && loss(six_over_four * unrounded) < loss(unrounded);
    result.scales.push_back(round_group(format, group, four ? six_over_four * unrounded : unrounded,
                                        global_scale, elements));
  }
  return result;
}

std::vector<float> dequantize(const Quantized& quantized) {
  std::vector<float> values = quantized.elements;
  const size_t size = values.size() / std::max<size_t>(quantized.scales.size(), 1);
  for (size_t group = 0; group < quantized.scales.size(); ++group) {
    const float scale = quantized.scales[group] / quantized.global_scale;
    for (float& value : std::span(values).subspan(group * size, size)) {
      value *= scale;
    }
  }
  return values;
}

Tolerance tolerance_for(const BlockFormat& format, std::span<const float> group) {
  const float extreme = extreme_of(group);
  Tolerance tolerance;
  // A group that holds both x and -x may take either as its extreme. Writers of 4-over-6 measure
  // their loss in different ways, so either peak is right.
  const bool both_signs = std::ranges::find(group, -extreme) != group.end();
  for (const float candidate : {extreme, both_signs ? -extreme : extreme,
                                format.four_over_six ? six_over_four * extreme : extreme}) {
    const float unrounded = scale_for_extreme(format, candidate);
    for (const double nudge : nudges(format)) {
      const float scale = round_scale(format, unrounded * nudge);
      if (std::count(tolerance.scales.begin(), tolerance.scales.end(), scale) == 0) {
        tolerance.scales.push_back(scale);
        tolerance.squared_error =
            std::max(tolerance.squared_error, worst_squared_error(format, group, scale, unrounded));
      }
    }
  }
  return tolerance;
}

}  // namespace quantgate
