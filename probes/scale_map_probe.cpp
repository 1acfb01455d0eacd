// Does every scale land where a reader looks for it? If not, where does it go, and is it lost?

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/errors.hpp"
#include "probes/cache_write.hpp"
#include "probes/group_errors.hpp"
#include "probes/probes.hpp"
#include "probes/scale_map.hpp"
#include "reference/ggml_blocks.hpp"

namespace quantgate {
namespace {

// Head size 128 comes first, and is the one reported: at 64 the NVFP4 swizzle is its own inverse.
constexpr std::array<CacheShape, 3> shapes = {{{16, 2, 128}, {32, 1, 64}, {8, 3, 256}}};

std::string key_of(const BlockFormat& format, const CacheShape& shape) {
  return kv_write_id(format,
                     fmt::format("scale-map/{}x{}x{}", shape.tokens, shape.heads, shape.head_size));
}

Json write_markers(KernelBackend& backend, const BlockFormat& format, const CacheShape& shape,
                   const Random& random) {
  const ScaleGrid grid = ScaleGrid::of(shape, format.group_size);
  Json::Array passes;
  for (size_t pass = 0; pass < passes_needed(grid); ++pass) {
    std::vector<float> values(shape.values());
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = format.peak() * marker_scale(grid, pass, i / format.group_size);
    }
    // Every pass gets the same slots, or a fault that depends on them would garble the digits.
    const std::vector<uint8_t> cache = fill_cache(backend, format, shape, values, random);
    passes.push_back(floats_to_json(unpack_ggml(format, cache).scales));
  }
  return Json::Object{{"shape", shape_to_json(shape)}, {"scales_read_back", passes}};
}

ScaleMap read_map(const BlockFormat& format, const Json& observation) {
  std::vector<std::vector<float>> passes;
  for (const Json& pass : observation.at("scales_read_back").items()) {
    passes.push_back(floats_from_json(pass));
  }
  const CacheShape shape = shape_from_json(observation.at("shape"));
  return ScaleMap::recover(ScaleGrid::of(shape, format.group_size), passes);
}

void observe(const BlockFormat& format, KernelBackend& backend, Recorder& recorder) {
  for (const CacheShape& shape : shapes) {
    const std::string key = key_of(format, shape);
    const Json markers = recorder.observe(
        key, [&] { return write_markers(backend, format, shape, recorder.random(key)); });
    // Ordinary data then shows what the fault costs, and whether the map explains all of it.
    if (read_map(format, markers).kind() != ScaleMap::Kind::identity) {
      observe_round_trip(backend, recorder, key + "/gaussian", format, shape, Input::gaussian);
    }
  }
}

std::string describe(const ScaleMap& map) {
  switch (map.kind()) {
    case ScaleMap::Kind::swizzle:
      return "scales are permuted 4x4 across token and group (the V-scale swizzle), nothing lost";
    case ScaleMap::Kind::inverse_swizzle:
      return "scales are permuted by the inverse of the 4x4 V-scale swizzle, nothing lost";
    case ScaleMap::Kind::lossy:
      return fmt::format("{} of {} scales are lost: overwritten, altered or never written",
                         map.lost(), map.grid.cells());
    default:
      return fmt::format("{} of {} scales are permuted, in no known layout, nothing lost",
                         map.misplaced(), map.grid.cells());
  }
}

Quantized undo(const ScaleMap& map, const Quantized& stored) {
  Quantized restored = stored;
  for (size_t cell = 0; cell < map.source.size(); ++cell) {
    restored.scales.at(map.source[cell].value()) = stored.scales.at(cell);
  }
  return restored;
}

Judgement judge_fault(const BlockFormat& format, const ScaleMap& map, const RoundTrip& trip) {
  const RelativeError before = relative_error(group_errors(format, trip.input, trip.stored));
  Judgement judgement{.verdict = Verdict::fail,
                      .summary = fmt::format("{}, at head size {}: rel-L2 {:.3f}", describe(map),
                                             trip.shape.head_size, before.value),
                      .metrics = {{"rel_l2", before.value},
                                  {"scales_misplaced", static_cast<double>(map.misplaced())},
                                  {"scales_lost", static_cast<double>(map.lost())}},
                      .bounds = {{"rel_l2", {before.bound, std::string(rounding_bound_source)}}},
                      .evidence = {{"map", name_of(map.kind())},
                                   {"shape", shape_to_json(trip.shape)},
                                   {"source_of_cell", map.source},
                                   {"figure", map.draw()}}};
  if (map.kind() != ScaleMap::Kind::lossy) {
    const std::vector<GroupError> undone = group_errors(format, trip.input, undo(map, trip.stored));
    const double after = relative_error(undone).value;
    const bool explained = std::none_of(undone.begin(), undone.end(),
                                        [](const GroupError& group) { return group.over_bound(); });
    judgement.metrics["rel_l2_once_undone"] = after;
    judgement.summary += fmt::format(", and {:.3f} once undone{}", after,
                                     explained ? "" : ", so more than this is wrong");
  }
  return judgement;
}

Judgement judge(const BlockFormat& format, const Observations& observations) {
  size_t cells = 0;
  for (const CacheShape& shape : shapes) {
    const std::string key = key_of(format, shape);
    const ScaleMap map = read_map(format, observations.at(key));
    if (map.kind() != ScaleMap::Kind::identity) {
      const RoundTrip trip = read_round_trip(observations, key + "/gaussian", format);
      if (trip.stored.scales.size() != map.grid.cells()) {
        throw DataError("the scale map and its round trip differ in shape");
      }
      return judge_fault(format, map, trip);
    }
    cells += map.grid.cells();
  }
  return {.verdict = Verdict::pass,
          .summary = fmt::format("all {} scales land in their own place", cells),
          .metrics = {{"scales_misplaced", 0}, {"scales_lost", 0}},
          .bounds = {{"scales_misplaced", {0, "a reader takes scales in token order"}}},
          .evidence = {{"map", name_of(ScaleMap::Kind::identity)}},
          .reach = "Scale placement: head sizes 64, 128 and 256, 1 to 3 heads, up to 32 tokens."};
}

}  // namespace

Probe scale_map_probe(const BlockFormat& format) {
  return {
      {.id = kv_write_id(format, "scale-map"),
       .description = "Every scale lands where a reader looks for it",
       .judge = [format](const Observations& seen) { return judge(format, seen); }},
      [format](KernelBackend& backend, Recorder& recorder) { observe(format, backend, recorder); }};
}

}  // namespace quantgate
