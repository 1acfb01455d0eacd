// Is every element rounded to a nearest value? Each group has a scale of 1 and every token is the
// same, so that nothing else about the writer matters.

#include <fmt/core.h>

#include <array>

#include "core/text.hpp"
#include "probes/common/cache_write.hpp"
#include "probes/common/group_errors.hpp"
#include "probes/common/rounding.hpp"
#include "probes/probe_list.hpp"
#include "reference/ggml_blocks.hpp"

namespace quantgate {
namespace {

constexpr PagedShape shape{.pages = 1, .page_size = 16, .heads = 1, .head_size = 128};

// In whole rows, with the peak first in each group that has a scale.
std::vector<float> in_groups(const BlockFormat& format, const std::vector<float>& points,
                             Random& random) {
  const std::vector<size_t> order = random.permutation(points.size());
  std::vector<float> values;
  for (size_t used = 0; used < points.size() || values.size() % shape.head_size != 0;) {
    const bool sets_scale = format.has_scales() && values.size() % format.group_size == 0;
    values.push_back(sets_scale ? format.peak() : points[order[used++ % order.size()]]);
  }
  return values;
}

Json::Object write_rows(Trials& trials, const CacheFormat& format, Side side,
                        const std::vector<float>& input, Random& random) {
  const BlockFormat& block = format.encoding.block;
  std::string stored;
  for (size_t start = 0; start < input.size(); start += shape.head_size) {
    const std::vector<float> rows =
        tiled(std::span(input).subspan(start, shape.head_size), shape.slots());
    stored += to_hex(pack_ggml(
        block,
        fill_cache(trials.backend, {format, shape, poison}, rows, rows, random).load(side, 0, 1)));
  }
  return {{"format", format_to_json(block)}, {"input", floats_to_json(input)}, {"stored", stored}};
}

void observe(Trials& trials) {
  const CacheFormat format = trials.backend.writer(trials.format);
  const BlockFormat& block = format.encoding.block;
  std::vector<float> points = points_between(block, {0, 0.25, 0.75});
  if (!block.has_scales() && bits_of(block.element) == 8) {
    points.insert(points.end(), {block.peak(), 1.25F * block.peak(), -4 * block.peak()});
  }
  for (const Side side : both_sides) {
    trials.run(std::string(name_of(side)), [&](Random& random) {
      return write_rows(trials, format, side, in_groups(block, points, random), random);
    });
  }
  trials.run("ties", [&](Random& random) {
    return write_rows(trials, format, Side::v,
                      in_groups(block, points_between(block, {0.5}), random), random);
  });
}

// Any rule is right, but a person who compares bytes needs to know which.
std::string_view tie_rule(BlockFormat format, const std::vector<float>& input,
                          const Quantized& stored) {
  constexpr std::array names = {"to even", "toward zero", "away from zero", "upward"};
  for (size_t rule = 0; rule < names.size(); ++rule) {
    format.element_ties = static_cast<Ties>(rule);
    if (quantize(format, input).elements == stored.elements) {
      return names[rule];
    }
  }
  return "by no one rule";
}

Judgement judge(const Cases& cases) {
  Judgement judgement{.verdict = Verdict::pass,
                      .summary = "every element is a nearest value",
                      .metrics = {{"groups_over_bound", 0}},
                      .bounds = {{"groups_over_bound", {0, std::string(rounding_bound_source)}}}};
  for (const Json& seen : cases) {
    const BlockFormat format = format_from_json(seen.at("format"));
    const std::vector<float> input = floats_from_json(seen.at("input"));
    const Quantized stored = unpack_ggml(format, from_hex(seen.at("stored").text()));
    if (stored.elements.size() != input.size()) {
      throw DataError("a cache's size disagrees with its input");
    }
    if (const size_t wrong = groups_over_bound(format, input, stored); wrong > 0) {
      judgement.metrics["groups_over_bound"] = static_cast<double>(wrong);
      Finding finding =
          explain_rounding(format, input, stored)
              .value_or(Finding{
                  no_cause, fmt::format("{} of {} groups are stored wrongly, even at a scale of 1",
                                        wrong, stored.scales.size())});
      finding.text += fmt::format(" ({})", seen.at("case").text());
      return failed(finding, judgement);
    }
    if (seen.at("case").text() == "ties") {
      judgement.evidence.details["ties"] = tie_rule(format, input, stored);
      judgement.summary += "; ties go " + judgement.evidence.details["ties"].text();
    }
  }
  return judgement;
}

}  // namespace

ProbeKind kv_write_codes() {
  return {"kv-write/codes", "Elements are rounded to nearest, in order, and saturate",
          "Writer elements: on and between all codes (a sample, for 16 bits).", observe, judge};
}

}  // namespace quantgate
