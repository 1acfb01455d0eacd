// Does the writer lose no more than the format must? Each group is held to its own bound, which
// implies the bounds on each row and on the whole, and sees what their averages hide.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "probes/common/cache_write.hpp"
#include "probes/common/group_errors.hpp"
#include "probes/common/rounding.hpp"
#include "probes/probe_list.hpp"
#include "probes/probes.hpp"
#include "reference/squared_error.hpp"

namespace quantgate {
namespace {

constexpr CacheShape shape{.tokens = 32, .heads = 3, .head_size = 128};
constexpr std::array inputs = {Input::gaussian, Input::outlier_channels, Input::mixed_magnitudes};

std::string key_of(const BlockFormat& format, Input input) {
  return kv_write_id(format, fmt::format("rel-l2/{}", name_of(input)));
}

struct Measured {
  Input input;
  Side side;
  RelativeError whole;
  RelativeError worst_row;
  RelativeError worst_head;
  double floor;  // the reference quantizer's error
  size_t groups;
  size_t over_bound = 0;
  size_t not_finite = 0;
  size_t wrong_scale = 0;
  ScaleCell first_over_bound;
  std::optional<Finding> finding;
};

// Of `parts` parts, to which the rows are dealt in turn, the one furthest past its bound.
RelativeError worst_part(std::span<const GroupError> groups, size_t groups_per_row, size_t parts) {
  std::vector<std::vector<GroupError>> dealt(parts);
  for (size_t i = 0; i < groups.size(); ++i) {
    dealt[i / groups_per_row % parts].push_back(groups[i]);
  }
  RelativeError worst{0, 1};
  for (size_t i = 0; i < parts && !std::isnan(worst.value); ++i) {
    const RelativeError part = relative_error(dealt[i]);
    if (!(part.value / part.bound <= worst.value / worst.bound) && part.value != 0) {
      worst = part;
    }
  }
  return worst;
}

Measured measure(const BlockFormat& format, Input input, Side side, const RoundTrip& trip) {
  const std::vector<GroupError> groups = group_errors(format, trip.input, trip.stored);
  const ScaleGrid grid = ScaleGrid::of(trip.shape, format.group_size);
  Measured measured{input,
                    side,
                    relative_error(groups),
                    worst_part(groups, grid.groups, grid.tokens * grid.heads),
                    worst_part(groups, grid.groups, grid.heads),
                    rel_l2(dequantize(quantize(format, trip.input)), trip.input),
                    groups.size()};
  measured.finding = explain_rounding(format, trip.input, trip.stored);
  for (size_t i = 0; i < groups.size(); ++i) {
    if (!groups[i].over_bound()) {
      continue;
    }
    if (measured.over_bound++ == 0) {
      measured.first_over_bound = grid.cell(i);
    }
    if (!std::isfinite(groups[i].error)) {
      ++measured.not_finite;
    } else if (!groups[i].scale_follows_rule) {
      ++measured.wrong_scale;
    }
  }
  return measured;
}

std::string describe_fault(const Measured& measured) {
  std::string_view state = "have the right scale but wrongly rounded or misplaced elements";
  if (measured.not_finite > 0) {
    state = "are over their bound, some of them unwritten or not finite";
  } else if (2 * measured.wrong_scale > measured.over_bound) {
    state = "are over their bound, most with a wrong scale (scale-map tells if it is another's)";
  } else if (measured.wrong_scale > 0) {
    state = "are over their bound, most with the right scale but wrong elements";
  }
  const auto [token, head, group] = measured.first_over_bound;
  return fmt::format(
      "{}rel-L2 {:.4f} against a bound of {:.4f} on {} input: {} of {} {} groups {}; the first is "
      "token {}, head {}, group {}",
      measured.finding ? measured.finding->text + ": " : "", measured.whole.value,
      measured.whole.bound, name_of(measured.input), measured.over_bound, measured.groups,
      name_of(measured.side), state, token, head, group);
}

Json to_json(const Measured& measured) {
  return Json::Object{
      {"input", name_of(measured.input)},   {"side", name_of(measured.side)},
      {"rel_l2", measured.whole.value},     {"bound", measured.whole.bound},
      {"reference_rel_l2", measured.floor}, {"groups_over_bound", measured.over_bound}};
}

void observe(const CacheFormat& format, KernelBackend& backend, Recorder& recorder) {
  for (const Input input : inputs) {
    observe_round_trip(backend, recorder, key_of(format.encoding.block, input), format, shape,
                       input);
  }
}

Judgement judge(const BlockFormat& format, const Observations& observations) {
  std::vector<Measured> all;
  Json::Array cases;
  for (const Input input : inputs) {
    // A fault stands even if the writer went on to refuse an input.
    if (!observations.contains(key_of(format, input)) &&
        std::ranges::any_of(all, &Measured::over_bound)) {
      break;
    }
    for (const Side side : {Side::v, Side::k}) {
      // K is stored only where it differs from V.
      if (side == Side::v || !observations.at(key_of(format, input))["k_cache"].is_null()) {
        all.push_back(measure(format, input, side,
                              read_round_trip(observations, key_of(format, input), format, side)));
        cases.push_back(to_json(all.back()));
      }
    }
  }
  const auto faulty =
      std::find_if(all.begin(), all.end(), [](const Measured& one) { return one.over_bound > 0; });
  const bool healthy = faulty == all.end();
  const Measured& shown = healthy ? all.front() : *faulty;
  const std::string source(rounding_bound_source);
  const Judgement judgement{
      .verdict = Verdict::pass,
      .summary = fmt::format("rel-L2 {:.4f}, floor {:.4f}; no group over its bound",
                             shown.whole.value, shown.floor),
      .metrics = {{"rel_l2", shown.whole.value},
                  {"reference_rel_l2", shown.floor},
                  {"rel_l2_to_unquantized", all.front().whole.value},
                  {"format_floor", all.front().floor},
                  {"worst_row_rel_l2", shown.worst_row.value},
                  {"worst_head_rel_l2", shown.worst_head.value},
                  {"groups_over_bound", static_cast<double>(shown.over_bound)}},
      .bounds = {{"rel_l2", {shown.whole.bound, source}},
                 {"worst_row_rel_l2", {shown.worst_row.bound, source}},
                 {"worst_head_rel_l2", {shown.worst_head.bound, source}},
                 {"groups_over_bound", {0, source}}},
      .evidence = {.details = {{"cases", cases}}},
      .reach = fmt::format("Writer error: {} tokens x {} heads x {}, on Gaussian, outlier and "
                           "mixed-magnitude BF16 input.",
                           shape.tokens, shape.heads, shape.head_size)};
  return healthy ? judgement
                 : failed({shown.finding ? shown.finding->cause : "", describe_fault(shown)},
                          judgement);
}

Probe make(const BlockFormat& format) {
  return raw_writer_probe({.id = kv_write_id(format, "rel-l2"),
                           .description = "The writer loses no more than the format must",
                           .revision = 2,
                           .judge_revision = 2},
                          format, observe, judge);
}

}  // namespace

ProbeKind kv_write_rel_l2() {
  return {.name = "kv-write/rel-l2", .make = make};
}

}  // namespace quantgate
