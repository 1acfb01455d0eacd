#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "probes/common/inputs.hpp"
#include "probes/common/readings.hpp"
#include "probes/common/tensor_json.hpp"

namespace quantgate {
namespace {

constexpr std::string_view tolerance_source =
    "each reads back as stored, to within the output's rounding";

struct Readings {
  explicit Readings(const Json& seen)
      : name(seen.at("case").text()),
        format(format_from_json(seen.at("format"))),
        of_scales(seen.at("of_scales").boolean()),
        wanted(floats_from_json(seen.at("wanted"))),
        read(floats_from_json(seen.at("read"))),
        through_logits(seen.at("through_logits").boolean()),
        tolerance(through_logits ? logit_tolerance : value_tolerance) {
    if (read.size() != wanted.size()) {
      throw DataError("its readings differ in number");
    }
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (!is_near(read[i], wanted[i], tolerance)) {
        wrong.push_back(i);
      }
    }
  }

  template <class Test>
  bool all_wrong(Test test) const {
    return std::ranges::all_of(wrong, [&](size_t i) { return test(wanted[i], read[i]); });
  }

  std::string name;
  BlockFormat format;
  bool of_scales;
  std::vector<float> wanted;
  std::vector<float> read;
  bool through_logits;
  double tolerance;
  std::vector<size_t> wrong;
};

double smallest_normal(const Readings& readings) {
  const MiniFloat* type = minifloat_of(readings.format.element);
  if (readings.of_scales) {
    type = readings.format.scale_rule == ScaleRule::nearest_e4m3 ? &e4m3 : nullptr;
    type = readings.format.scale_rule == ScaleRule::nearest_fp16 ? &fp16 : type;
  }
  return type == nullptr ? 0 : type->decode(static_cast<uint16_t>(1 << type->mantissa_bits));
}

std::optional<Finding> explain_elements(const Readings& readings) {
  std::vector<float> snapped = readings.read;
  std::ranges::for_each(
      snapped, [&](float& x) { x = std::isfinite(x) ? readings.format.round_element(x) : x; });
  if (const auto moved =
          describe_reordering(readings.wanted, snapped, readings.format.group_size)) {
    return Finding{"element-order"_cause, "elements are read in another order: " + *moved};
  }
  const bool is_e4m3 = readings.format.element == Element::fp8_e4m3;
  if (is_e4m3 || readings.format.element == Element::fp8_e5m2) {
    const MiniFloat& other = is_e4m3 ? e5m2 : e4m3;
    if (readings.all_wrong([&](float wanted, float read) {
          const double as_other = other.decode((is_e4m3 ? e4m3 : e5m2).encode(wanted));
          return !std::isfinite(as_other) || is_near(read, as_other, readings.tolerance);
        })) {
      return Finding{"element-type"_cause,
                     is_e4m3 ? "E4M3 bytes are read as E5M2" : "E5M2 bytes are read as E4M3"};
    }
  }
  return std::nullopt;
}

Finding explain(const Readings& readings) {
  if (const auto finding = readings.of_scales ? std::nullopt : explain_elements(readings)) {
    return *finding;
  }
  const size_t first = readings.wrong.front();
  const std::string example =
      fmt::format("{:.4g} is read as {:.4g}", readings.wanted[first], readings.read[first]);
  if (readings.through_logits &&
      !readings.all_wrong([](float wanted, float) { return wanted != 1; })) {
    return {no_cause, fmt::format("logits are wrong even at a scale of 1, so {} cannot be read",
                                  readings.name)};
  }
  if (readings.all_wrong(
          [&](float wanted, float) { return std::abs(wanted) < smallest_normal(readings); })) {
    const bool flushed = readings.all_wrong(
        [](float wanted, float read) { return std::abs(read) < std::abs(wanted) / 16; });
    return {"subnormals"_cause,
            fmt::format("subnormal {} are {}: {}", readings.name,
                        flushed ? "flushed to zero" : "decoded wrongly", example)};
  }
  const double gain = readings.read[first] / readings.wanted[first];
  if (2 * readings.wrong.size() > readings.wanted.size() &&
      readings.all_wrong([&](float wanted, float read) {
        return is_near(read, gain * wanted, 2 * readings.tolerance);
      })) {
    // Zero is nothing read at all, as when the kernel looks elsewhere.
    return {gain == 0 ? no_cause : "gain"_cause,
            fmt::format("{} all come out {:.4g} times their value", readings.name, gain)};
  }
  const auto [least, most] = std::ranges::minmax(
      readings.wrong, {}, [&](size_t i) { return std::abs(readings.wanted[i]); });
  return {readings.of_scales ? "scale-codes"_cause : "element-codes"_cause,
          fmt::format("{} of {} {} are misread, of sizes {:.3g} to {:.3g}: {}",
                      readings.wrong.size(), readings.wanted.size(), readings.name,
                      std::abs(readings.wanted[least]), std::abs(readings.wanted[most]), example)};
}

Json::Object code_readings(const BlockFormat& format, std::span<const float> wanted,
                           std::span<const float> read, bool of_scales, bool through_logits) {
  return {{"format", format_to_json(format)},
          {"of_scales", of_scales},
          {"through_logits", through_logits},
          {"wanted", floats_to_json(wanted)},
          {"read", floats_to_json(read)}};
}

}  // namespace

bool is_near(double read, double wanted, double tolerance) {
  return std::abs(read - wanted) <= tolerance * std::abs(wanted);
}

std::vector<float> elements_to_read(Element element, size_t row_size, Random& random) {
  const std::vector<float> values = element_values(element);
  std::vector<float> shuffled;
  const size_t count = (values.size() + row_size - 1) / row_size * row_size;
  for (const size_t i : random.permutation(count)) {
    shuffled.push_back(values[i % values.size()]);
  }
  return shuffled;
}

std::vector<float> scales_to_read(const BlockFormat& format) {
  std::vector<float> scales;
  if (is_e8m0(format.scale_rule)) {
    for (int exponent = -40; exponent <= 40; ++exponent) {
      scales.push_back(std::ldexp(1.0F, exponent));
    }
  } else if (format.has_scales()) {
    scales = element_values(format.scale_rule == ScaleRule::nearest_e4m3 ? Element::fp8_e4m3
                                                                         : Element::float16);
    std::erase_if(scales, [](float scale) { return !(scale > 0) || scale == 1; });
    scales.push_back(1);
  }
  return scales;
}

Json::Object element_readings(const BlockFormat& format, std::span<const float> wanted,
                              std::span<const float> read) {
  return code_readings(format, wanted, read, false, false);
}

Json::Object scale_readings(const BlockFormat& format, std::span<const float> wanted,
                            std::span<const float> read, Through through) {
  return code_readings(format, wanted, read, true, through == Through::logits);
}

std::optional<std::string> describe_reordering(std::span<const float> wanted,
                                               std::span<const float> found, size_t group_size) {
  const size_t half = group_size / 2;
  const auto moved_by = [&](auto source) {
    for (size_t i = 0; i < wanted.size(); ++i) {
      const size_t from = i - i % group_size + source(i % group_size);
      if (from >= wanted.size() || found[i] != wanted[from]) {
        return false;
      }
    }
    return true;
  };
  if (moved_by([](size_t i) { return i; })) {
    return std::nullopt;
  }
  if (moved_by([](size_t i) { return i ^ 1; }) || moved_by([&](size_t i) { return i ^ half; })) {
    return "the two halves of each byte, or each two neighbours, have changed places";
  }
  if (moved_by([&](size_t i) { return i / 2 + i % 2 * half; }) ||
      moved_by([&](size_t i) { return i % half * 2 + i / half; })) {
    return "ggml's nibble order (element j with j + half a group) is taken for NVIDIA's "
           "(neighbours), or the reverse";
  }
  if (std::is_permutation(wanted.begin(), wanted.end(), found.begin(), found.end())) {
    return "none is lost";
  }
  return std::nullopt;
}

Judgement judge_codes(const Cases& cases) {
  Judgement judgement{.verdict = Verdict::pass,
                      .metrics = {{"misread", 0}},
                      .bounds = {{"misread", {0, std::string(tolerance_source)}}}};
  size_t count = 0;
  for (const Json& seen : cases) {
    const Readings readings(seen);
    count += readings.wanted.size();
    if (!readings.wrong.empty()) {
      judgement.metrics["misread"] = static_cast<double>(readings.wrong.size());
      return failed(explain(readings), judgement);
    }
  }
  judgement.summary = fmt::format("all {} codes tried read back", count);
  return judgement;
}

}  // namespace quantgate
