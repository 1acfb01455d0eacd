#include "reference/block_format.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>

namespace quantgate {
namespace {

// The first value of the largest magnitude, with its sign.
float extreme_of(std::span<const float> group) {
  return *std::max_element(group.begin(), group.end(),
                           [](float a, float b) { return std::abs(a) < std::abs(b); });
}

float unrounded_scale(const BlockFormat& format, float extreme) {
  if (format.scale_rule == ScaleRule::floor_e8m0) {
    return std::abs(extreme) / 4;  // the largest power of two in E2M1
  }
  return (format.element == Element::int4 ? extreme : std::abs(extreme)) / format.peak();
}

float round_scale(const BlockFormat& format, double scale) {
  if (format.scale_rule == ScaleRule::floor_e8m0) {
    return static_cast<float>(decode_e8m0(encode_e8m0_floor(scale)));
  }
  const MiniFloat& type = format.scale_rule == ScaleRule::nearest_e4m3 ? e4m3 : fp16;
  const float rounded = type.round(scale, format.scale_ties);
  return rounded == 0 && format.scale_instead_of_zero != 0 ? format.scale_instead_of_zero : rounded;
}

float round_element(const BlockFormat& format, double ratio) {
  if (format.element == Element::fp4) {
    return e2m1.round(ratio, format.element_ties);
  }
  const double whole = round_nearest(ratio, format.element_ties);
  return static_cast<float>(format.element == Element::int8 ? std::clamp(whole, -127.0, 127.0)
                                                            : std::clamp(whole, -8.0, 7.0));
}

float ratio_of(float value, float scale) {
  return scale == 0 ? 0 : value / scale;
}

constexpr std::array<double, 2> nudges = {1 - rounding_slack, 1 + rounding_slack};

double worst_squared_error(const BlockFormat& format, std::span<const float> group, float scale,
                           float unrounded) {
  const std::array divisors = {scale, format.elements_use_unrounded_scale ? unrounded : scale};
  double sum = 0;
  for (const float value : group) {
    double worst = 0;
    for (const float divisor : divisors) {
      for (const double nudge : nudges) {
        const float decoded = round_element(format, ratio_of(value, divisor) * nudge) * scale;
        worst = std::max(worst, std::abs(static_cast<double>(decoded) - value));
      }
    }
    sum += worst * worst;
  }
  return sum;
}

}  // namespace

float BlockFormat::peak() const {
  if (element == Element::fp4) {
    return 6;
  }
  return element == Element::int8 ? 127 : -8;
}

Quantized quantize(const BlockFormat& format, std::span<const float> values, float global_scale) {
  if (values.size() % format.group_size != 0) {
    throw std::invalid_argument("the values do not fill whole groups");
  }
  Quantized result{.global_scale = global_scale};
  for (size_t start = 0; start < values.size(); start += format.group_size) {
    const auto group = values.subspan(start, format.group_size);
    const float unrounded = unrounded_scale(format, extreme_of(group)) * global_scale;
    const float scale = round_scale(format, unrounded);
    const float divisor = (format.elements_use_unrounded_scale ? unrounded : scale) / global_scale;
    result.scales.push_back(scale);
    for (const float value : group) {
      result.elements.push_back(round_element(format, ratio_of(value, divisor)));
    }
  }
  return result;
}

std::vector<float> dequantize(const Quantized& quantized) {
  std::vector<float> values(quantized.elements.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const float scale = quantized.scales[i / (values.size() / quantized.scales.size())];
    values[i] = quantized.elements[i] * (scale / quantized.global_scale);
  }
  return values;
}

Tolerance tolerance_for(const BlockFormat& format, std::span<const float> group) {
  const float extreme = extreme_of(group);
  Tolerance tolerance;
  // A group that holds both x and -x may take either as its extreme.
  for (const float candidate : {extreme, -extreme}) {
    if (std::find(group.begin(), group.end(), candidate) == group.end()) {
      continue;
    }
    const float unrounded = unrounded_scale(format, candidate);
    for (const double nudge : nudges) {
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
