#include "probes/quantize/quantization.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "probes/common/cache_write.hpp"
#include "probes/common/deviation.hpp"
#include "probes/common/group_errors.hpp"
#include "probes/common/readings.hpp"
#include "probes/common/rounding.hpp"

namespace quantgate {
namespace {

// FlashInfer's habit of amax / 448 for NVFP4 is 6 times the tightest scale, and loses nothing.
constexpr double loosest_fit = 8;
// vLLM keeps a dynamic scale above 2^-18, so that its reciprocal is finite.
constexpr double never_too_loose = 0x1p-16;

GlobalScales fitted(const Weights& weights, std::span<const float> x) {
  GlobalScales global = weights.global;
  if (!global.values.empty()) {
    fit(global, weights.format.encoding.block, x, weights.columns);
  }
  return global;
}

// The groups' bounds take the global scale as given, so they would excuse one that clips.
std::optional<Finding> find_misfit(const Weights& result, std::span<const float> x) {
  const GlobalScales tightest = fitted(result, x);
  std::vector<bool> all_zeros(tightest.values.size(), true);
  for (size_t i = 0; i < x.size() && !all_zeros.empty(); ++i) {
    if (x[i] != 0) {
      all_zeros.at(tightest.tile_of(i / result.columns, i % result.columns, result.columns)) =
          false;
    }
  }
  for (size_t tile = 0; tile < tightest.values.size(); ++tile) {
    const double chosen = result.global.multiplier(tile);
    const double fits = tightest.multiplier(tile);
    // Any finite scale holds a tile of zeros.
    const bool any_will_do = all_zeros[tile] && chosen >= 0 && std::isfinite(chosen);
    if (!any_will_do && !(chosen >= fits * (1 - value_tolerance) &&
                          chosen <= std::max(fits * loosest_fit, never_too_loose))) {
      const bool inverted = is_near(chosen * fits, 1, value_tolerance);
      return Finding{
          inverted ? "global-scale-inverted"_cause : "global-scale-misread"_cause,
          fmt::format("global scale {} is {}: {:.4g}, where {:.4g} fits the values", tile,
                      inverted ? "returned inverted" : "chosen wrongly", chosen, fits)};
    }
  }
  return std::nullopt;
}

std::optional<Finding> find_misapplied_scale(const Weights& result, std::span<const float> x) {
  const Quantized stored = result.load();
  const auto explains = [&](float (*applied)(float)) {
    GlobalScales other = result.global;
    std::ranges::transform(other.values, other.values.begin(), applied);
    return other.values != result.global.values &&
           groups_over_bound(result.format.encoding.block,
                             without_global_scales(x, result.columns, other), stored) == 0;
  };
  if (explains([](float) { return 1.0F; })) {
    return Finding{"global-scale-dropped"_cause, "the global scale is dropped"};
  }
  if (explains([](float scale) { return 1 / scale; })) {
    return Finding{"global-scale-inverted"_cause, "the global scale is inverted"};
  }
  return std::nullopt;
}

// A GEMM multiplies the padding by zeros, which hides any number but NaN.
std::optional<Finding> find_nan_padding(const Weights& result) {
  const Encoding& encoding = result.format.encoding;
  if (result.format.tiling == ScaleTiling::row_major || !encoding.block.has_scales()) {
    return std::nullopt;
  }
  for (size_t at = result.scales_offset(); at < result.bytes.size(); at += encoding.scale_bytes()) {
    if (std::isnan(encoding.load_scale(&result.bytes[at]))) {
      return Finding{"padding"_cause, "the scale tiles' padding holds NaN, and GEMMs read it"};
    }
  }
  return std::nullopt;
}

}  // namespace

Quantization quantization_of(const WeightFormat& format, std::vector<float> x, size_t columns) {
  Quantization call{{format, x.size() / columns, columns, 1, poison}, std::move(x)};
  call.weights.global = fitted(call.weights, call.x);
  return call;
}

Json::Object measure_quantization(KernelBackend& backend, const Quantization& call) {
  const Weights result = backend.quantize_matrix(call);
  const BlockFormat& format = result.format.encoding.block;
  const std::vector<float> input = without_global_scales(call.x, result.columns, result.global);
  const Quantized stored = result.load();
  const size_t wrong = groups_over_bound(format, input, stored);
  std::optional<Finding> finding = result.global.values == call.weights.global.values
                                       ? std::nullopt
                                       : find_misfit(result, call.x);
  if (!finding) {
    finding = wrong > 0 ? find_misapplied_scale(result, call.x) : find_nan_padding(result);
  }
  if (!finding && wrong > 0) {
    finding = explain_rounding(format, input, stored)
                  .value_or(Finding{no_cause, fmt::format("{} of {} groups are over their bound",
                                                          wrong, stored.scales.size())});
  }
  Weights reference = call.weights;
  reference.store(quantize(format, call.x, result.columns, reference.global));
  return {{"groups_over_bound", wrong},
          {"rel_l2", distance(result.read(), call.x)},
          {"format_floor", distance(reference.read(), call.x)},
          {"finding", to_json(finding)}};
}

Judgement judge_quantizations(const Cases& cases) {
  const auto faulty =
      std::ranges::find_if(cases, [](const Json& seen) { return !seen.at("finding").is_null(); });
  const Json& shown = faulty == cases.end() ? cases.front() : *faulty;
  const double error = shown.at("rel_l2").number();
  const double floor = shown.at("format_floor").number();
  const std::string figures = fmt::format("rel-L2 {:.3g}, floor {:.3g}", error, floor);
  Judgement judgement{
      .verdict = Verdict::pass,
      .summary = figures + "; no group over its bound",
      .metrics = {{"rel_l2", error},
                  {"reference_rel_l2", floor},
                  {"groups_over_bound", static_cast<double>(size_at(shown, "groups_over_bound"))}},
      .bounds = {{"groups_over_bound", {0, std::string(rounding_bound_source)}}}};
  if (faulty == cases.end()) {
    return judgement;
  }
  const Json finding = shown.at("finding");
  return failed({finding.at("cause").text(), fmt::format("{}; {} ({})", finding.at("text").text(),
                                                         figures, shown.at("case").text())},
                judgement);
}

}  // namespace quantgate
