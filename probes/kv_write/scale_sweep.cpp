// Is the scale encoder right over its whole range? Ordinary data reaches only a few of its codes.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"

#include "probes/common/cache_write.hpp"
#include "probes/common/group_errors.hpp"
#include "probes/common/rounding.hpp"
#include "probes/common/tensor_json.hpp"
#include "probes/common/trials.hpp"
#include "probes/probe_list.hpp"
#include "probes/probes.hpp"

namespace quantgate {
namespace {

constexpr size_t runs_named = 3;

// Each scale, and the points a quarter and three quarters of the way to the next.
std::vector<float> scales_to_try(const BlockFormat& format) {
  std::vector<float> scales;
  const auto add = [&](double scale, double next) {
    for (const double part : {0.0, 0.25, 0.75}) {
      scales.push_back(static_cast<float>(scale + part * (next - scale)));
    }
  };
  if (is_e8m0(format.scale_rule)) {
    // Beyond these, the group's values would be subnormal or overflow in FP32.
    for (uint8_t code = 2; code <= 251; ++code) {
      add(decode_e8m0(code), decode_e8m0(code + 1));
    }
    return scales;
  }
  // FP16 has too many codes to try them all; an odd stride still varies every mantissa bit.
  const bool is_e4m3 = format.scale_rule == ScaleRule::nearest_e4m3;
  const MiniFloat& type = is_e4m3 ? e4m3 : fp16;
  const uint16_t stride = is_e4m3 ? 1 : 251;
  for (uint16_t code = 1; code < type.max_code; code += stride) {
    add(type.decode(code), type.decode(code + 1));
  }
  scales.push_back(static_cast<float>(type.decode(type.max_code)));
  return scales;
}

CacheShape shape_for(const BlockFormat& format, size_t scale_count) {
  constexpr size_t head_size = 64;
  return {(scale_count * format.group_size + head_size - 1) / head_size, 1, head_size};
}

// One group a scale: a ramp down from the peak, which uses the whole range of elements.
std::vector<float> ramps(const BlockFormat& format, const std::vector<float>& scales,
                         bool in_bf16) {
  const auto size = static_cast<float>(format.group_size);
  std::vector<float> values;
  for (const float scale : scales) {
    for (size_t i = 0; i < format.group_size; ++i) {
      values.push_back(format.peak() * (1 - 2 * static_cast<float>(i) / size) * scale);
    }
  }
  return rounded(std::move(values), in_bf16 ? Precision::bfloat16 : Precision::float64);
}

void observe(const CacheFormat& cache_format, KernelBackend& backend, Recorder& recorder) {
  const BlockFormat& format = cache_format.encoding.block;
  const std::string key = kv_write_id(format, "scale-sweep");
  recorder.observe(key, [&] {
    const std::vector<float> scales = scales_to_try(format);
    const CacheShape shape = shape_for(format, scales.size());
    const auto write = [&](bool in_bf16) {
      std::vector<float> values = ramps(format, scales, in_bf16);
      values.resize(shape.values());
      return write_both_sides(backend, cache_format, shape, values, recorder.random(key));
    };
    // A writer that takes only BF16 refuses the exact ramps.
    const auto exact = if_supported([&] { return write(false); });
    Json::Object sweep = exact ? *exact : write(true);
    sweep["in_bf16"] = !exact;
    sweep["scales"] = floats_to_json(scales);
    return sweep;
  });
}

// Neighbouring scales that all came out wrong.
struct Run {
  size_t first;
  size_t last;
  bool costly = false;

  size_t size() const { return last - first + 1; }
};

// A wrong scale may fit its ramp by luck. It then joins a run, but makes none by itself.
std::vector<Run> costly_runs(const std::vector<GroupError>& groups) {
  std::vector<Run> runs;
  for (size_t i = 0; i < groups.size(); ++i) {
    if (groups[i].scale_follows_rule && !groups[i].over_bound()) {
      continue;
    }
    if (runs.empty() || runs.back().last + 1 != i) {
      runs.push_back({i, i});
    }
    runs.back().last = i;
    runs.back().costly |= groups[i].over_bound();
  }
  std::erase_if(runs, [](Run run) { return !run.costly; });
  std::stable_sort(runs.begin(), runs.end(), [](Run a, Run b) { return a.size() > b.size(); });
  return runs;
}

std::string describe(Run run, const std::vector<float>& wanted, const Quantized& stored,
                     const std::vector<GroupError>& groups) {
  const std::string which = run.size() == 1 ? fmt::format("scale {:.3g} is", wanted[run.first])
                                            : fmt::format("scales {:.3g} to {:.3g} are",
                                                          wanted[run.first], wanted[run.last]);
  bool all_follow_rule = true;
  bool all_same = true;
  for (size_t i = run.first; i <= run.last; ++i) {
    all_follow_rule = all_follow_rule && groups[i].scale_follows_rule;
    all_same = all_same && stored.scales[i] == stored.scales[run.first];
  }
  if (all_follow_rule) {
    return which + " stored rightly, but with wrong elements";
  }
  return all_same ? fmt::format("{} stored as {:.3g}", which, stored.scales[run.first])
                  : which + " stored wrongly";
}

Judgement judge_side(const BlockFormat& format, const Json& observation, Side side) {
  const std::vector<float> wanted = floats_from_json(observation.at("scales"));
  const Quantized stored = stored_side(format, shape_for(format, wanted.size()), observation, side);
  const std::vector<float> input = ramps(format, wanted, observation["in_bf16"] == Json(true));
  const std::vector<GroupError> groups = group_errors(format, input, stored);
  const std::vector<float> right = quantize(format, input).scales;

  std::vector<std::string> named;
  Json::Array wrong;
  const std::vector<Run> runs = costly_runs(groups);
  for (const Run run : runs) {
    if (named.size() < runs_named) {
      named.push_back(describe(run, wanted, stored, groups));
    }
    for (size_t i = run.first; i <= run.last; ++i) {
      const RelativeError error = relative_error({&groups[i], 1});
      wrong.emplace_back(Json::Object{{"unrounded", static_cast<double>(wanted[i])},
                                      {"reference", static_cast<double>(right[i])},
                                      {"stored", static_cast<double>(stored.scales[i])},
                                      {"rel_l2", error.value},
                                      {"bound", error.bound}});
    }
  }

  Judgement judgement{
      .verdict = Verdict::pass,
      .summary = fmt::format("{} scales fit, {:.2g} to {:.2g}", wanted.size(), wanted.front(),
                             wanted.back()),
      .metrics = {{"wrong_scales", static_cast<double>(wrong.size())}},
      .bounds = {{"wrong_scales", {0, std::string(rounding_bound_source)}}},
      .evidence = {.details = {{"scales", wrong}}},
      .reach = "Scale range: on and between the codes of each scale format (a sample, for FP16)."};
  if (runs.empty()) {
    return judgement;
  }
  const std::optional<Finding> finding = explain_rounding(format, input, stored);
  const float least = right[runs[0].first];
  const float most = right[runs[0].last];
  const std::string nearest =
      least == most ? fmt::format("the first should be {:.3g}", least)
                    : fmt::format("the first should be {:.3g} to {:.3g}", least, most);
  // A fault in every scale is seldom the encoder's.
  const bool in_part = 2 * wrong.size() < wanted.size();
  const std::string fallback(in_part ? "scale-codes"_cause : no_cause);
  return failed(
      {finding ? finding->cause : fallback,
       fmt::format(
           "{}{}{} ({} of {} scales tried; {}; a group's largest value is {:g} times its scale)",
           finding ? finding->text + ": " : "", join(named, "; "),
           runs.size() > runs_named ? "; and more" : "", wrong.size(), wanted.size(), nearest,
           std::abs(format.peak()))},
      judgement);
}

Judgement judge(const BlockFormat& format, const Observations& observations) {
  const Json& sweep = observations.at(kv_write_id(format, "scale-sweep"));
  const Judgement of_v = judge_side(format, sweep, Side::v);
  return of_v.verdict == Verdict::pass ? judge_side(format, sweep, Side::k) : of_v;
}

Probe make(const BlockFormat& format) {
  return raw_writer_probe({.id = kv_write_id(format, "scale-sweep"),
                           .description = "Scales are rounded rightly over their whole range",
                           .judge_revision = 2},
                          format, observe, judge);
}

}  // namespace

ProbeKind kv_write_scale_sweep() {
  return {.name = "kv-write/scale-sweep", .needs = Needs::group_scales, .make = make};
}

}  // namespace quantgate
