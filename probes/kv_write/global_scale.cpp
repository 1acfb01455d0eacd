// Does the writer divide by each global scale that it is given?

#include <fmt/core.h>

#include <array>
#include <cmath>

#include "probes/common/cache_write.hpp"
#include "probes/common/group_errors.hpp"
#include "probes/common/readings.hpp"
#include "probes/common/rounding.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

constexpr PagedShape shape{.pages = 1, .page_size = 16, .heads = 2, .head_size = 128};

// All the values of a write are equal, so that their places cannot matter. One write gives a scale
// only as finely as the format rounds; the mean over an octave of values gives it to about 1%.
std::vector<GlobalScaleReading> read_scales(Trials& trials, const CacheFormat& format,
                                            const GlobalScaleSource& source, Random random) {
  constexpr size_t writes = 24;
  PagedCache cache(format, shape, poison);
  std::vector<GlobalScaleReading> readings = give_global_scales(cache, source);
  const size_t tiles = readings.size() / 2;
  for (size_t write = 0; write < writes; ++write) {
    const float value = round_to_bf16(3 * std::exp2(static_cast<float>(write) / writes));
    const std::vector<float> values(shape.values(), value);
    const PagedCache written = fill_cache(trials.backend, cache, values, values, random);
    for (size_t i = 0; i < readings.size(); ++i) {
      const std::vector<float> token = dequantize(written.load(both_sides.at(i % 2), 0, 1));
      readings[i].applied += value / token[i / 2 * token.size() / tiles] / writes;
    }
  }
  return readings;
}

// With the scales that an engine would choose, every code must still be a nearest one.
size_t count_wrong_groups(Trials& trials, const CacheFormat& format, Random& random) {
  PagedCache cache(format, shape, poison);
  const std::array values = {draw(random, shape.values(), 7), draw(random, shape.values(), 0.02F)};
  for (const Side side : both_sides) {
    fit(cache.global(side), format.encoding.block, values.at(static_cast<size_t>(side)),
        shape.token_values());
  }
  const PagedCache written = fill_cache(trials.backend, cache, values[0], values[1], random);
  size_t wrong = 0;
  for (const Side side : both_sides) {
    const std::vector<float> input = without_global_scales(
        values.at(static_cast<size_t>(side)), shape.token_values(), cache.global(side));
    wrong += groups_over_bound(format.encoding.block, input, written.load(side));
  }
  return wrong;
}

void observe(Trials& trials) {
  const CacheFormat format = trials.backend.writer(trials.format);
  require_global_scales(format.encoding);
  trials.run("writer", [&](Random& random) {
    Json::Object measured = read_global_scales([&](const GlobalScaleSource& source) {
      return read_scales(trials, format, source, random);
    });
    trials.attempt("scales fitted to the data", [&] {
      measured["groups_over_bound"] = count_wrong_groups(trials, format, random);
    });
    return measured;
  });
}

Judgement judge(const Cases& cases) {
  Judgement judgement = judge_global_scales(cases);
  if (cases.front()["groups_over_bound"].is_null()) {
    return judgement;
  }
  const size_t wrong = size_at(cases.front(), "groups_over_bound");
  judgement.metrics["groups_over_bound"] = static_cast<double>(wrong);
  judgement.bounds["groups_over_bound"] = {0, std::string(rounding_bound_source)};
  if (judgement.verdict == Verdict::pass && wrong > 0) {
    return failed({no_cause, fmt::format("each global scale is applied, but with scales "
                                         "fitted to the data, {} groups are over their bound",
                                         wrong)},
                  judgement);
  }
  return judgement;
}

}  // namespace

ProbeKind kv_write_global_scale() {
  return {"kv-write/global-scale",
          "The writer applies each global scale, the right way round",
          "Writer global scales: different for K, V and each head that has its own; and fitted to "
          "the data.",
          observe,
          judge,
          Needs::global_scales};
}

}  // namespace quantgate
