// Is the writer as right at every shape as at the one that rel-l2 keeps whole? And on groups that
// have no ordinary scale: all zeros, or beyond the scale's range?

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "probes/common/cache_write.hpp"
#include "probes/common/group_errors.hpp"
#include "probes/common/rounding.hpp"
#include "probes/common/scale_route.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

// Each second token's values are `factor` times as large. A fault in those alone is `special`.
Json::Object write_once(Trials& trials, const PagedCache& blank, Random& random, float factor = 1,
                        const Finding& special = {no_cause, ""}) {
  const BlockFormat& format = blank.format.encoding.block;
  const size_t width = blank.shape.token_values();
  std::array values = {draw(random, blank.shape.values()), draw(random, blank.shape.values())};
  for (size_t i = 0; i < 2 * blank.shape.values(); ++i) {
    values.at(i % 2)[i / 2] *= i / 2 / width % 2 == 1 ? factor : 1;
  }
  const PagedCache written = fill_cache(trials.backend, blank, values[0], values[1], random);
  for (const Side side : both_sides) {
    const std::vector<float>& input = values.at(static_cast<size_t>(side));
    const Quantized stored = written.load(side);
    const std::vector<GroupError> groups = group_errors(format, input, stored);
    std::vector<ScaleCell> wrong;
    for (size_t i = 0; i < groups.size(); ++i) {
      if (groups[i].over_bound()) {
        wrong.push_back(blank.grid().cell(i));
      }
    }
    if (!wrong.empty()) {
      const bool only_special =
          std::ranges::all_of(wrong, [](ScaleCell cell) { return cell.token % 2 == 1; });
      const Finding finding = explain_rounding(format, input, stored)
                                  .value_or(only_special ? special : Finding{no_cause, ""});
      return {{"groups_over_bound", wrong.size()},
              {"cause", finding.cause},
              {"text",
               fmt::format(
                   "{}{}{} of {} {} groups are over their bound, from token {}, head {}, group {}",
                   finding.text, finding.text.empty() ? "" : ": ", wrong.size(), groups.size(),
                   name_of(side), wrong[0].token, wrong[0].head, wrong[0].group)}};
    }
  }
  return {{"groups_over_bound", 0}};
}

void observe(Trials& trials) {
  const CacheFormat format = trials.backend.writer(trials.format);
  std::vector<PagedShape> shapes = scale_map_shapes(trials.full);
  shapes.push_back({trials.full ? 4200U : 70U, 16, 1, 64});
  for (const PagedShape& shape : shapes) {
    trials.run(fmt::format("{} tokens, {}", shape.slots(), describe(shape)), [&](Random& random) {
      return write_once(trials, {format, shape, poison}, random);
    });
  }
  const PagedCache blank(format, {1, 16, 2, 128}, poison);
  trials.run("tokens of zeros", [&](Random& random) {
    return write_once(trials, blank, random, 0,
                      {"zero-groups"_cause, "groups of zeros are stored as something else"});
  });
  if (format.encoding.block.scale_rule == ScaleRule::nearest_e4m3) {
    trials.run("tokens too small for any scale", [&](Random& random) {
      return write_once(
          trials, blank, random, 0x1p-14F,
          {"zero-groups"_cause, "groups whose scale rounds to zero are stored as something else"});
    });
    trials.run("tokens too large for any scale", [&](Random& random) {
      return write_once(trials, blank, random, 0x1p14F,
                        {"no-saturation"_cause, "scales past 448 do not saturate"});
    });
  }
}

Judgement judge(const Cases& cases) {
  Judgement judgement{
      .verdict = Verdict::pass,
      .summary = fmt::format("no group is over its bound, in {} writes", cases.size()),
      .bounds = {{"groups_over_bound", {0, std::string(rounding_bound_source)}}}};
  for (const Json& seen : cases) {
    judgement.metrics["groups_over_bound"] =
        static_cast<double>(size_at(seen, "groups_over_bound"));
    if (size_at(seen, "groups_over_bound") > 0) {
      return failed({seen.at("cause").text(),
                     fmt::format("{} ({})", seen.at("text").text(), seen.at("case").text())},
                    judgement);
    }
  }
  return judgement;
}

}  // namespace

ProbeKind kv_write_shapes() {
  return {"kv-write/shapes", "The writer is right at every shape, and on zeros and extremes",
          "Writer shapes: 1 to 8 KV heads, head sizes 64 to 256, up to 1,120 tokens in a call.",
          observe, judge};
}

}  // namespace quantgate
