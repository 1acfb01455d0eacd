// Does the writer lose no more than the format must? Each group is held to its own bound, which
// implies the bounds on each row and on the whole, and sees what their averages hide.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "probes/cache_write.hpp"
#include "probes/group_errors.hpp"
#include "probes/probes.hpp"
#include "reference/squared_error.hpp"

namespace quantgate {
namespace {

constexpr CacheShape shape{.tokens = 20, .heads = 3, .head_size = 128};
constexpr std::array inputs = {Input::gaussian, Input::outlier_channels, Input::mixed_magnitudes};

std::string key_of(const BlockFormat& format, Input input) {
  return kv_write_id(format, fmt::format("rel-l2/{}", name_of(input)));
}

struct Measured {
  Input input;
  RelativeError whole;
  RelativeError worst_row;
  double floor;  // the reference quantizer's error
  size_t groups;
  size_t over_bound = 0;
  size_t not_finite = 0;
  size_t wrong_scale = 0;
  ScaleCell first_over_bound;
};

// The row furthest past its bound.
RelativeError worst_row(std::span<const GroupError> groups, size_t groups_per_row) {
  RelativeError worst{0, 1};
  for (size_t start = 0; start < groups.size() && !std::isnan(worst.value);
       start += groups_per_row) {
    const RelativeError row = relative_error(groups.subspan(start, groups_per_row));
    if (!(row.value / row.bound <= worst.value / worst.bound)) {
      worst = row;
    }
  }
  return worst;
}

Measured measure(const BlockFormat& format, Input input, const RoundTrip& trip) {
  const std::vector<GroupError> groups = group_errors(format, trip.input, trip.stored);
  const ScaleGrid grid = ScaleGrid::of(trip.shape, format.group_size);
  Measured measured{input, relative_error(groups), worst_row(groups, grid.groups),
                    rel_l2(dequantize(quantize(format, trip.input)), trip.input), groups.size()};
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
  std::string_view cause = "have the right scale but wrongly rounded or misplaced elements";
  if (measured.not_finite > 0) {
    cause = "are over their bound, some of them unwritten or not finite";
  } else if (2 * measured.wrong_scale > measured.over_bound) {
    cause = "are over their bound, most with a wrong scale (scale-map tells if it is another's)";
  } else if (measured.wrong_scale > 0) {
    cause = "are over their bound, most with the right scale but wrong elements";
  }
  const auto [token, head, group] = measured.first_over_bound;
  return fmt::format(
      "rel-L2 {:.4f} against a bound of {:.4f} on {} input: {} of {} groups {}; the first is "
      "token {}, head {}, group {}",
      measured.whole.value, measured.whole.bound, name_of(measured.input), measured.over_bound,
      measured.groups, cause, token, head, group);
}

Json to_json(const Measured& measured) {
  return Json::Object{{"input", name_of(measured.input)},
                      {"rel_l2", measured.whole.value},
                      {"bound", measured.whole.bound},
                      {"reference_rel_l2", measured.floor},
                      {"groups_over_bound", measured.over_bound}};
}

Judgement judge(const BlockFormat& format, const Observations& observations) {
  std::vector<Measured> all;
  Json::Array cases;
  for (const Input input : inputs) {
    const RoundTrip trip = read_round_trip(observations, key_of(format, input), format);
    all.push_back(measure(format, input, trip));
    cases.push_back(to_json(all.back()));
  }
  const auto faulty =
      std::find_if(all.begin(), all.end(), [](const Measured& one) { return one.over_bound > 0; });
  const bool healthy = faulty == all.end();
  const Measured& shown = healthy ? all.front() : *faulty;
  const std::string source(rounding_bound_source);
  return {.verdict = healthy ? Verdict::pass : Verdict::fail,
          .summary = healthy ? fmt::format("rel-L2 {:.4f}, bound {:.4f}; no group over its own",
                                           shown.whole.value, shown.whole.bound)
                             : describe_fault(shown),
          .metrics = {{"rel_l2", shown.whole.value},
                      {"reference_rel_l2", shown.floor},
                      {"worst_row_rel_l2", shown.worst_row.value},
                      {"groups_over_bound", static_cast<double>(shown.over_bound)}},
          .bounds = {{"rel_l2", {shown.whole.bound, source}},
                     {"worst_row_rel_l2", {shown.worst_row.bound, source}},
                     {"groups_over_bound", {0, source}}},
          .evidence = {{"cases", cases}},
          .reach = fmt::format("Writer error: {} tokens x {} heads x {}, on Gaussian, outlier and "
                               "mixed-magnitude BF16 input. No reader, attention or GEMM was run.",
                               shape.tokens, shape.heads, shape.head_size)};
}

}  // namespace

Probe rel_l2_probe(const BlockFormat& format) {
  return {{.id = kv_write_id(format, "rel-l2"),
           .description = "The writer loses no more than the format must",
           .judge = [format](const Observations& seen) { return judge(format, seen); }},
          [format](KernelBackend& backend, Recorder& recorder) {
            for (const Input input : inputs) {
              observe_round_trip(backend, recorder, key_of(format, input), format, shape, input);
            }
          }};
}

}  // namespace quantgate
