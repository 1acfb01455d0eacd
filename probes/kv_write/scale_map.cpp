// Does every scale land where the writer says that it does? If not, where does it go?

#include <fmt/core.h>

#include "probes/common/cache_write.hpp"
#include "probes/common/scale_route.hpp"

namespace quantgate {
namespace {

ScaleRoute route_through_bytes(KernelBackend& backend, const PagedCache& blank, Side side) {
  const BlockFormat& format = blank.format.encoding.block;
  const auto write = [&backend, &blank, side](const std::vector<float>& values) {
    const std::vector<float> other(values.size(), blank.format.encoding.block.peak());
    // Every pass gets the same slots, or a fault that depends on them would garble the digits.
    const Random order(0, "slots");
    return (side == Side::k ? fill_cache(backend, blank, values, other, order)
                            : fill_cache(backend, blank, other, values, order))
        .load(side);
  };
  return {std::string(name_of(side)),
          blank.grid(),
          format.group_size,
          blank.shape.page_size,
          [&format, write](const std::vector<float>& scales) {
            return scales_of(format, dequantize(write(values_with(format, scales))));
          },
          [&format, &blank, write](Random& random, const ScaleRoute::Undo& undo) {
            const std::vector<float> values = draw(random, blank.shape.values());
            const Quantized stored = write(values);
            return RouteResults{values, dequantize(quantize(format, values)), dequantize(stored),
                                dequantize(undo(stored))};
          }};
}

void observe(Trials& trials) {
  const CacheFormat format = trials.backend.writer(trials.format);
  RouteTracer tracer(trials);
  for (const PagedShape& shape : scale_map_shapes(trials.full)) {
    const PagedCache blank(format, shape, poison);
    for (const Side side : {Side::v, Side::k}) {
      tracer.trace(describe(side, shape), route_through_bytes(trials.backend, blank, side));
    }
  }
}

// Revision 1 wrote one side, and kept the scales of each pass under a key for each shape.
Json case_of_revision_1(const BlockFormat& format, const Observations& observations,
                        const std::string& key) {
  const Json& markers = observations.at(key);
  const CacheShape shape = shape_from_json(markers.at("shape"));
  std::vector<std::vector<float>> passes;
  for (const Json& pass : markers.at("scales_read_back").items()) {
    passes.push_back(floats_from_json(pass));
  }
  const ScaleMap map = ScaleMap::recover(ScaleGrid::of(shape, format.group_size), passes);
  Json::Object seen = map_to_json(map, "V", format.group_size, shape.tokens);
  seen.insert({{"case", describe(Side::v, {1, shape.tokens, shape.heads, shape.head_size})},
               {"right_when_equal", map.source.size()},
               {"not_finite_when_equal", 0}});
  if (map.misplaced() > 0) {
    const RoundTrip trip = read_round_trip(observations, key + "/gaussian", format);
    if (trip.stored.scales.size() != map.source.size()) {
      throw DataError("the scale map and its round trip differ in shape");
    }
    seen["cost"] = cost_to_json({trip.input, dequantize(quantize(format, trip.input)),
                                 dequantize(trip.stored), dequantize(undo(map, trip.stored))});
  }
  return seen;
}

Judgement judge_revision_1(const BlockFormat& format, const Observations& observations) {
  if (const Json reason = observations.at(kv_write_id(format, "support")).at("unsupported");
      !reason.is_null()) {
    return {Verdict::skipped, reason.text()};
  }
  Cases cases;
  Judgement judgement;
  for (const char* shape : {"16x2x128", "32x1x64", "8x3x256"}) {
    if (judgement.verdict != Verdict::fail) {
      cases.push_back(case_of_revision_1(format, observations,
                                         kv_write_id(format, fmt::format("scale-map/{}", shape))));
      judgement = judge_scale_maps(cases);
    }
  }
  judgement.reach = "Scale placement: head sizes 64, 128 and 256, 1 to 3 heads, up to 32 tokens.";
  return judgement;
}

}  // namespace

Probe scale_map_probe(const BlockFormat& format, Depth depth) {
  const ProbeKind kind{"scale-map", "Every scale is stored where the writer declares",
                       scale_map_reach("the writer"), observe, judge_scale_maps};
  Probe probe = make_probe(kind, "kv-write", format.name, depth);
  probe.revision = 3;
  probe.judge = [format, kind, id = probe.id](const Observations& observations) {
    return observations.contains(id) ? judge_trials(kind, observations.at(id))
                                     : judge_revision_1(format, observations);
  };
  return probe;
}

}  // namespace quantgate
