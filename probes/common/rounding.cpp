#include "probes/common/rounding.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "probes/common/deviation.hpp"
#include "probes/common/group_errors.hpp"
#include "probes/common/readings.hpp"

namespace quantgate {
namespace {

// An element that is not a nearest value, at the scale that its group has.
struct WrongElement {
  double ratio;
  float stored;
};

std::vector<WrongElement> wrong_elements(const BlockFormat& format, std::span<const float> input,
                                         const Quantized& stored, size_t group) {
  std::vector<WrongElement> wrong;
  // These formats may divide by the scale before it is rounded.
  const double slack = format.elements_use_unrounded_scale ? 0x1p-10 : format.slack();
  for (size_t i = group * format.group_size; i < (group + 1) * format.group_size; ++i) {
    const double ratio =
        stored.scales[group] == 0 ? 0 : static_cast<double>(input[i]) / stored.scales[group];
    if (stored.elements[i] != format.round_element(ratio * (1 - slack)) &&
        stored.elements[i] != format.round_element(ratio * (1 + slack))) {
      wrong.push_back({ratio, stored.elements[i]});
    }
  }
  return wrong;
}

std::optional<Finding> explain_elements(const BlockFormat& format,
                                        const std::vector<WrongElement>& wrong) {
  const auto all = [&](auto test) { return std::ranges::all_of(wrong, test); };
  const WrongElement& first = wrong.front();
  const auto says = [&](std::string_view cause, std::string_view what) {
    return Finding{cause,
                   fmt::format("{}: {:.4g} is stored as {:.4g}", what, first.ratio, first.stored)};
  };
  if (all([&](WrongElement one) { return std::abs(one.ratio) > std::abs(format.peak()); })) {
    return says("no-saturation"_cause, "values past the format's range do not saturate");
  }
  if (all([](WrongElement one) { return one.ratio == 0 && std::isnan(one.stored); })) {
    return Finding{"zero-groups"_cause, "zeros are stored as NaN, as if divided by a scale of 0"};
  }
  // A few stray elements would fit one of the rest by chance.
  if (wrong.size() < 8) {
    return std::nullopt;
  }
  const MiniFloat* type = minifloat_of(format.element);
  const double smallest_normal =
      type == nullptr ? 0 : type->decode(static_cast<uint16_t>(1 << type->mantissa_bits));
  if (all([&](WrongElement one) {
        return one.stored == 0 && std::abs(one.ratio) < smallest_normal;
      })) {
    return says("subnormals"_cause, "subnormal elements are flushed to zero");
  }
  // Then the stored value and the nearest are neighbours, and so nothing lies between them.
  if (all([&](WrongElement one) {
        const float nearest = format.round_element(one.ratio);
        const float between = format.round_element((nearest + static_cast<double>(one.stored)) / 2);
        return std::abs(one.stored) <= std::abs(one.ratio) &&
               (between == nearest || between == one.stored);
      })) {
    return says("truncation"_cause, "elements are cut toward zero, not rounded");
  }
  const bool is_e4m3 = type == &e4m3;
  if ((is_e4m3 || type == &e5m2) && all([&](WrongElement one) {
        const double meant = type->decode((is_e4m3 ? e5m2 : e4m3).encode(one.ratio));
        return !std::isfinite(one.stored) || is_near(one.stored, meant, 0.26) ||
               std::abs(meant) < smallest_normal;
      })) {
    return says("element-type"_cause, is_e4m3 ? "E5M2 is stored where E4M3 was asked for"
                                              : "E4M3 is stored where E5M2 was asked for");
  }
  return std::nullopt;
}

// `ratios` are the stored scales over the right ones, of which `largest` is the largest.
std::optional<Finding> explain_scales(const BlockFormat& format, const std::vector<double>& ratios,
                                      float largest, size_t groups) {
  const double step = is_e8m0(format.scale_rule) ? 2 : 1.13;
  // A subnormal scale's neighbour is further away, so a few may be.
  const auto nearly_all = [&](auto test) {
    return 10 * std::ranges::count_if(ratios, test) >= 9 * std::ssize(ratios);
  };
  if (!ratios.empty() &&
      std::ranges::all_of(ratios, [](double ratio) { return ratio < 0x1p-10; }) &&
      largest < 0x1p-6) {
    return Finding{"subnormals"_cause, "the smallest scales are flushed to zero"};
  }
  if (10 * ratios.size() < groups) {
    return std::nullopt;
  }
  if (nearly_all([&](double ratio) { return ratio < 1 && ratio * step >= 1; })) {
    return Finding{"scale-rounding"_cause, "scales are a step too small, as if rounded down"};
  }
  if (nearly_all([&](double ratio) { return ratio > 1 && ratio <= step; })) {
    return Finding{"scale-rounding"_cause, "scales are a step too large, as if rounded up"};
  }
  return std::nullopt;
}

std::optional<Finding> explain_gain(const BlockFormat& format, std::span<const float> input,
                                    const Quantized& stored) {
  const std::vector<float> right = dequantize(quantize(format, input));
  std::vector<float> decoded = dequantize(stored);
  const double gain = gain_of(decoded, right);
  const double before = distance(decoded, input);
  std::ranges::for_each(decoded, [&](float& x) { x = static_cast<float>(x / gain); });
  const double after = distance(decoded, input);
  // Rounding a scale the wrong way moves the gain too, but by under 2%.
  if (std::abs(gain - 1) > 0.02 && after < before &&
      after < 1.3 * distance(right, input) + bf16_rounding) {
    return Finding{"gain"_cause, fmt::format("stored values are {:.3g} times the input", gain)};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Finding> explain_rounding(const BlockFormat& format, std::span<const float> input,
                                        const Quantized& stored) {
  const std::vector<GroupError> groups = group_errors(format, input, stored);
  const Quantized right = quantize(format, input);
  std::vector<WrongElement> wrong;
  std::vector<double> scale_ratios;
  float largest_wrong_scale = 0;
  bool any = false;
  for (size_t group = 0; group < groups.size(); ++group) {
    any = any || groups[group].over_bound();
    if (groups[group].over_bound() && groups[group].scale_follows_rule) {
      std::ranges::copy(wrong_elements(format, input, stored, group), std::back_inserter(wrong));
    } else if (!groups[group].scale_follows_rule) {
      scale_ratios.push_back(stored.scales[group] / right.scales[group]);
      largest_wrong_scale = std::max(largest_wrong_scale, std::abs(right.scales[group]));
    }
  }
  if (!any) {
    return std::nullopt;
  }
  if (const auto moved = describe_reordering(right.elements, stored.elements, format.group_size)) {
    return Finding{"element-order"_cause, "elements are stored in another order: " + *moved};
  }
  if (auto finding =
          scale_ratios.empty() && !wrong.empty() ? explain_elements(format, wrong) : std::nullopt) {
    return finding;
  }
  if (auto finding = explain_gain(format, input, stored)) {
    return finding;
  }
  return explain_scales(format, scale_ratios, largest_wrong_scale, groups.size());
}

std::vector<float> without_global_scales(std::span<const float> input, size_t columns,
                                         const GlobalScales& global) {
  std::vector<float> values(input.begin(), input.end());
  for (size_t i = 0; i < values.size(); ++i) {
    // A quantizer may give zeros a scale of zero.
    values[i] *=
        values[i] == 0 ? 1 : global.divisor(global.tile_of(i / columns, i % columns, columns));
  }
  return values;
}

size_t groups_over_bound(const BlockFormat& format, std::span<const float> input,
                         const Quantized& stored) {
  return std::ranges::count_if(group_errors(format, input, stored), &GroupError::over_bound);
}

void for_each_token(const PagedWrite& call, const PagedCache& written,
                    const std::function<void(const WrittenToken&)>& visit) {
  const size_t width = written.shape.token_values();
  for (const Side side : both_sides) {
    const std::vector<float> input =
        without_global_scales(call.rows(side), width, written.global(side));
    for (size_t token = 0; token < call.slots.size(); ++token) {
      if (call.slots[token] >= 0) {
        const auto slot = static_cast<size_t>(call.slots[token]);
        visit({side, slot, std::span(input).subspan(token * width, width),
               written.load(side, slot, 1)});
      }
    }
  }
}

size_t groups_over_bound(const PagedWrite& call, const PagedCache& written) {
  size_t wrong = 0;
  for_each_token(call, written, [&](const WrittenToken& token) {
    wrong += groups_over_bound(written.format.encoding.block, token.input, token.stored);
  });
  return wrong;
}

}  // namespace quantgate
