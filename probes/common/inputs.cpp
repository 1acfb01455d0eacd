#include "probes/common/inputs.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "reference/encoding.hpp"

namespace quantgate {
namespace {

constexpr size_t pool_bits = 12;

// Evenly spaced quantiles. Picking among them is twenty times quicker than drawing afresh, and BF16
// has fewer values than this in their range.
const std::vector<float>& normal_pool() {
  static const std::vector<float> pool = [] {
    constexpr size_t size = size_t{1} << pool_bits;
    std::vector<float> values;
    double x = 0;
    while (values.size() < size) {
      const double share_within = static_cast<double>(values.size() + 1) / size;
      for (int step = 0; step < 8; ++step) {  // Newton's method, from the last quantile
        x -= (std::erf(x / std::numbers::sqrt2) - share_within) /
             (std::sqrt(2 / std::numbers::pi) * std::exp(-x * x / 2));
      }
      values.insert(values.end(), {static_cast<float>(x), static_cast<float>(-x)});
    }
    return values;
  }();
  return pool;
}

void shrink_by_an_ulp(float& x) {
  x = std::bit_cast<float>(std::bit_cast<uint32_t>(x) - 0x10000U);
}

// False once nothing had to move.
bool move_off_ties(std::span<float> group, const BlockFormat& format, float global_divisor) {
  constexpr float nearby = 0x1p-14F;
  const auto scale_at = [&](float nudge) {
    return quantize(format, group, global_divisor * nudge).scales[0];
  };
  const bool rounded_scale_divides =
      format.scale_rule != ScaleRule::exact_fp32 && !format.elements_use_unrounded_scale;
  if (rounded_scale_divides && scale_at(1 - nearby) != scale_at(1 + nearby)) {
    shrink_by_an_ulp(*std::ranges::max_element(group, {}, [](float x) { return std::abs(x); }));
    return true;
  }
  const float divisor =
      rounded_scale_divides ? scale_at(1) / global_divisor : unrounded_scale(format, group);
  bool moved = false;
  for (float& x : group) {
    if (divisor != 0 && format.round_element(x / divisor * (1 - nearby)) !=
                            format.round_element(x / divisor * (1 + nearby))) {
      shrink_by_an_ulp(x);
      moved = true;
    }
  }
  return moved;
}

}  // namespace

std::string_view name_of(Input input) {
  constexpr std::array names = {"gaussian", "outlier-channels", "mixed-magnitudes"};
  return names.at(static_cast<size_t>(input));
}

std::vector<float> draw(Random& random, size_t count, float size, Input input, size_t columns) {
  const std::vector<float>& pool = normal_pool();
  const std::array outliers = {random.below(columns), random.below(columns)};
  std::vector<float> values(count);
  float magnitude = 1;
  uint64_t bits = 0;
  for (size_t i = 0; i < count; ++i, bits >>= pool_bits) {
    if (input == Input::outlier_channels) {
      magnitude = i % columns == outliers[0] || i % columns == outliers[1] ? 20 : 1;
    } else if (input == Input::mixed_magnitudes && i % 16 == 0) {
      magnitude = static_cast<float>(std::exp2(6 * random.uniform() - 1));
    }
    bits = i % 4 == 0 ? random.next() : bits;
    values[i] = round_to_bf16(size * magnitude * pool[bits % (size_t{1} << pool_bits)]);
  }
  return values;
}

void avoid_ties(std::span<float> rows, size_t columns, const ActivationFormat& activations,
                float global_scale) {
  if (!activations.block) {
    return;
  }
  BlockFormat format = *activations.block;
  format.group_size = format.group_size == 0 ? columns : format.group_size;
  for (size_t start = 0; start < rows.size(); start += format.group_size) {
    // A move may change the scale, and so make new ties; but few rounds are ever needed.
    for (int round = 0; round < 16 && move_off_ties(rows.subspan(start, format.group_size), format,
                                                    1 / global_scale);
         ++round) {
    }
  }
}

float exact_activation(const ActivationFormat& activations) {
  return activations.block && activations.block->has_scales() ? activations.block->peak() : 1;
}

bool has_global_scale(const ActivationFormat& activations) {
  return activations.block && (activations.block->scale_rule == ScaleRule::nearest_e4m3 ||
                               (!activations.block->has_scales() && is_coarse(activations)));
}

bool is_coarse(const ActivationFormat& activations) {
  return activations.block && bits_of(activations.block->element) <= 8 &&
         activations.block->element != Element::int8;
}

size_t in_whole_groups(size_t columns, const ActivationFormat& activations) {
  const size_t group = activations.block ? std::max<size_t>(activations.block->group_size, 1) : 1;
  return round_up(columns, group);
}

std::vector<float> element_values(Element element) {
  const std::span<const float> all = values_of(element);
  std::vector<float> values;
  // An odd stride varies every bit. Beyond 2^40, BF16 would overflow a sum of squares.
  for (size_t code = 0; code<all.size(); code += all.size()> 256 ? 127 : 1) {
    const float size = std::abs(all[code]);
    const bool unused = element == Element::int8 && size == 128;
    if (size < 0x1p40F && (size > 0x1p-40F || size == 0) && !unused) {
      values.push_back(all[code]);
    }
  }
  return values;
}

std::vector<float> points_between(const BlockFormat& format, std::initializer_list<double> parts) {
  const MiniFloat* type = minifloat_of(format.element);
  std::vector<float> points;
  for (const float value : element_values(format.element)) {
    const double next =
        type == nullptr ? value + std::copysign(1.0, value) : type->decode(type->encode(value) + 1);
    // Short of the peak, which a group's scale comes from.
    if (std::abs(value) < std::abs(format.peak()) && format.round_element(next) == next &&
        next != -format.peak()) {
      for (const double part : parts) {
        points.push_back(static_cast<float>(value + part * (next - value)));
      }
    }
  }
  return points;
}

Quantized uniform(const BlockFormat& format, size_t groups, float element, float scale) {
  return {std::vector<float>(groups, scale),
          std::vector<float>(groups * format.group_size, element)};
}

bool can_have_subnormal_scales(const WeightFormat& format) {
  return format.encoding.block.scale_rule == ScaleRule::nearest_e4m3 &&
         format.encoding.global_scope != GlobalScope::none;
}

void set_subnormal_scales(Weights& weights, bool subnormal) {
  const float factor = subnormal ? 0x1p-15F : 0x1p15F;
  Quantized stored = weights.load();
  std::ranges::for_each(stored.scales, [&](float& scale) { scale *= factor; });
  weights.store(stored);
  std::ranges::for_each(weights.global.values, [&](float& scale) {
    scale *= weights.global.sense == GlobalSense::divides ? factor : 1 / factor;
  });
}

std::vector<float> tiled(std::span<const float> values, size_t times) {
  std::vector<float> all;
  all.reserve(values.size() * times);
  for (size_t i = 0; i < times; ++i) {
    all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

}  // namespace quantgate
