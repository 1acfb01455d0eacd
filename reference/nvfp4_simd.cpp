// Compiled once for each SIMD target. Work goes in chunks that stay in the first-level cache, one
// simple loop for each step.

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>

#include "reference/encoding.hpp"
#include "reference/nvfp4.hpp"

#define HWY_TARGET_INCLUDE "reference/nvfp4_simd.cpp"
#include <hwy/foreach_target.h>
// These must follow it.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace quantgate::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr size_t group_size = 16;
constexpr size_t chunk_groups = 32;
constexpr size_t chunk_values = chunk_groups * group_size;

constexpr hn::CappedTag<float, 8> floats;
constexpr hn::RebindToSigned<decltype(floats)> ints;
constexpr size_t lanes = hn::MaxLanes(floats);
using Floats = hn::Vec<decltype(floats)>;
using Ints = hn::Vec<decltype(ints)>;

// Rounds magnitudes to a format with this many mantissa bits and this lowest normal exponent.
template <int MantissaBits, int LowestExponent>
class Rounder {
 public:
  Rounder(const MiniFloat& type, Ties ties)
      : largest_(hn::Set(floats, static_cast<float>(type.largest()))),
        to_even_(hn::Set(ints, ties == Ties::to_even ? 1 : 0)),
        bias_(hn::Set(ints, (1 << (dropped - 1)) - (ties == Ties::away_from_zero ? 0 : 1))) {}

  HWY_INLINE Ints code_of(Floats magnitude) const {
    const Floats x = hn::Min(magnitude, largest_);
    // Codes in fixed point. For normal values that is the float's own bits, less an offset. Below
    // them it is a product; rounding that to odd keeps a near miss from becoming a tie.
    const Ints normal = hn::Sub(hn::BitCast(ints, x), hn::Set(ints, (126 + LowestExponent) << 23));
    const Floats steps =
        hn::Mul(x, hn::Set(floats, static_cast<float>(1 << (23 - LowestExponent))));
    const Ints whole = hn::ConvertTo(ints, hn::Min(steps, hn::Set(floats, 1 << 23)));
    const auto inexact = hn::RebindMask(ints, hn::Lt(hn::ConvertTo(floats, whole), steps));
    const Ints subnormal = hn::Or(whole, hn::IfThenElseZero(inexact, hn::Set(ints, 1)));
    const Ints fixed = hn::IfThenElse(hn::Lt(normal, hn::Set(ints, 1 << 23)), subnormal, normal);
    const Ints odd = hn::And(hn::ShiftRight<dropped>(fixed), to_even_);
    return hn::ShiftRight<dropped>(hn::Add(hn::Add(fixed, bias_), odd));
  }

 private:
  static constexpr int dropped = 23 - MantissaBits;

  Floats largest_;
  Ints to_even_;
  Ints bias_;
};

// E2M1 has so few codes that counting the boundaries below a magnitude is quicker.
class Boundaries {
 public:
  explicit Boundaries(Ties ties) {
    for (size_t code = 0; code < last_below_.size(); ++code) {
      const std::span<const float> values = values_of(Element::fp4);
      const float middle = (values[code] + values[code + 1]) / 2;
      last_below_[code] = e2m1.encode(middle, ties) == code ? middle : std::nextafter(middle, 0.0F);
    }
  }

  HWY_INLINE Ints code_of(Floats x) const {
    const Floats magnitude = hn::Abs(x);
    Ints code = hn::And(hn::ShiftRight<28>(hn::BitCast(ints, x)), hn::Set(ints, 8));
    for (const float boundary : last_below_) {
      const auto above = hn::VecFromMask(floats, hn::Gt(magnitude, hn::Set(floats, boundary)));
      code = hn::Sub(code, hn::BitCast(ints, above));
    }
    return code;
  }

 private:
  std::array<float, 7> last_below_{};
};

HWY_INLINE float largest_in_group(const float* group) {
  Floats largest = hn::Abs(hn::LoadU(floats, group));
  for (size_t i = lanes; i < group_size; i += lanes) {
    largest = hn::Max(largest, hn::Abs(hn::LoadU(floats, group + i)));
  }
  return hn::GetLane(hn::MaxOfLanes(floats, largest));
}

// `groups` is a multiple of chunk_groups.
void quantize_chunks(const BlockFormat& format, const float* values, size_t groups,
                     float global_scale, uint8_t* codes, uint8_t* scales) {
  // Scales are not negative, so upward is away from zero.
  const Rounder<3, -6> to_e4m3(
      e4m3, format.scale_ties == Ties::upward ? Ties::away_from_zero : format.scale_ties);
  const Boundaries to_e2m1(format.element_ties);
  const auto zero_code = static_cast<uint8_t>(e4m3.encode(format.scale_instead_of_zero));
  std::array<float, 128> divisors{};
  for (size_t code = 0; code < divisors.size(); ++code) {
    divisors[code] = values_of(Element::fp8_e4m3)[code] / global_scale;
  }

  constexpr hn::Rebind<uint8_t, decltype(ints)> bytes;
  std::array<float, chunk_groups> largest{};
  std::array<int32_t, chunk_values> wide{};
  for (size_t done = 0; done < groups; done += chunk_groups) {
    for (size_t group = 0; group < chunk_groups; ++group) {
      largest[group] = largest_in_group(values + group * group_size);
    }
    for (size_t group = 0; group < chunk_groups; group += lanes) {
      const Floats sixth = hn::Div(hn::LoadU(floats, &largest[group]), hn::Set(floats, 6));
      const Ints code = to_e4m3.code_of(hn::Mul(sixth, hn::Set(floats, global_scale)));
      const Ints stored =
          hn::IfThenElse(hn::Eq(code, hn::Zero(ints)), hn::Set(ints, zero_code), code);
      hn::StoreU(hn::DemoteTo(bytes, stored), bytes, scales + group);
    }
    for (size_t group = 0; group < chunk_groups; ++group, values += group_size) {
      hwy::Prefetch(values + 2 * chunk_values);
      const float divisor = divisors[scales[group]];
      for (size_t i = 0; i < group_size; i += lanes) {
        const Floats ratio = hn::Div(hn::LoadU(floats, values + i), hn::Set(floats, divisor));
        hn::StoreU(divisor == 0 ? hn::Zero(ints) : to_e2m1.code_of(ratio), ints,
                   &wide[group * group_size + i]);
      }
    }
    for (size_t i = 0; i < chunk_values / 2; ++i) {
      codes[i] = static_cast<uint8_t>(wide[2 * i] | wide[2 * i + 1] << 4);
    }
    codes += chunk_values / 2;
    scales += chunk_groups;
  }
}

void dequantize_groups(const uint8_t* codes, const uint8_t* scales, size_t groups,
                       float global_scale, float* values) {
  std::array<float, 128> multipliers{};
  for (size_t code = 0; code < multipliers.size(); ++code) {
    multipliers[code] = values_of(Element::fp8_e4m3)[code] / global_scale;
  }
  std::array<std::array<float, 2>, 256> pairs{};
  for (size_t byte = 0; byte < pairs.size(); ++byte) {
    pairs[byte] = {values_of(Element::fp4)[byte & 15], values_of(Element::fp4)[byte >> 4]};
  }
  constexpr hn::CappedTag<float, 2> two;
  for (size_t group = 0; group < groups; ++group) {
    const auto multiplier = hn::Set(two, multipliers[scales[group] & 0x7F]);
    for (size_t i = 0; i < group_size; i += hn::MaxLanes(two)) {
      hn::StoreU(hn::Mul(hn::LoadU(two, &pairs[codes[i / 2]][i % 2]), multiplier), two, values + i);
    }
    codes += group_size / 2;
    values += group_size;
  }
}

}  // namespace
}  // namespace quantgate::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quantgate {
namespace {

constexpr size_t task_groups = 1 << 14;

bool is_nvfp4(const BlockFormat& format) {
  return format.group_size == 16 && format.element == Element::fp4 &&
         format.scale_rule == ScaleRule::nearest_e4m3;
}

void check_sizes(size_t values, size_t codes, size_t scales) {
  if (values != 16 * scales || values != 2 * codes) {
    throw std::invalid_argument("NVFP4 has 8 bytes of codes and one scale for each 16 values");
  }
}

}  // namespace

HWY_EXPORT(quantize_chunks);
HWY_EXPORT(dequantize_groups);

bool has_simd_quantizer(const BlockFormat& format) {
  return is_nvfp4(format) && format.element_ties != Ties::upward &&
         !format.elements_use_unrounded_scale && !format.four_over_six &&
         format.smallest_scale == 0;
}

void quantize_nvfp4(const BlockFormat& format, std::span<const float> values, float global_scale,
                    std::span<uint8_t> codes, std::span<uint8_t> scales, size_t threads) {
  check_sizes(values.size(), codes.size(), scales.size());
  if (!is_nvfp4(format)) {
    throw std::invalid_argument("the format is not NVFP4");
  }
  const size_t fast =
      has_simd_quantizer(format) ? scales.size() - scales.size() % HWY_NAMESPACE::chunk_groups : 0;
  parallel_for((fast + task_groups - 1) / task_groups, threads, [&](size_t task) {
    const size_t first = task * task_groups;
    HWY_DYNAMIC_DISPATCH(quantize_chunks)
    (format, &values[16 * first], std::min(task_groups, fast - first), global_scale,
     &codes[8 * first], &scales[first]);
  });
  const Encoding encoding{format};
  for (size_t group = fast; group < scales.size(); ++group) {
    const Quantized one = quantize(format, values.subspan(16 * group, 16), global_scale);
    encoding.store_scale(one.scales[0], &scales[group]);
    encoding.store_elements(one.elements, &codes[8 * group]);
  }
}

void dequantize_nvfp4(std::span<const uint8_t> codes, std::span<const uint8_t> scales,
                      float global_scale, std::span<float> values, size_t threads) {
  check_sizes(values.size(), codes.size(), scales.size());
  parallel_for((scales.size() + task_groups - 1) / task_groups, threads, [&](size_t task) {
    const size_t first = task * task_groups;
    HWY_DYNAMIC_DISPATCH(dequantize_groups)
    (&codes[8 * first], &scales[first], std::min(task_groups, scales.size() - first), global_scale,
     &values[16 * first]);
  });
}

}  // namespace quantgate
#endif
