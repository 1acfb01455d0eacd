#include "probes/migration.hpp"

#include "probes/common/cache_write.hpp"
#include "probes/common/scale_route.hpp"
#include "reference/format_json.hpp"

namespace quantgate {
namespace {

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

Json scale_map_trials(const BlockFormat& format, const Observations& observations) {
  const Json refusal = observations.at(kv_write_id(format, "support")).at("unsupported");
  Cases cases;
  for (const std::string shape : {"16x2x128", "32x1x64", "8x3x256"}) {
    if (const std::string key = kv_write_id(format, "scale-map/" + shape);
        observations.contains(key)) {
      cases.push_back(case_of_revision_1(format, observations, key));
    }
  }
  const Json::Object rest{{"case", "K, and the other shapes"},
                          {"reason", refusal.text_or("the record is of revision 1")}};
  return Json::Object{{"cases", cases}, {"unsupported", Json::Array{rest}}};
}

}  // namespace

void migrate_probes(RunRecord& record) {
  Json::Object& stored = record.observations.by_key;
  // These were all the formats, while ggml was the only backend and declared none.
  for (const BlockFormat& format : {ggml_nvfp4, ggml_mxfp4, ggml_q8_0, ggml_q4_0}) {
    const auto support = stored.find(kv_write_id(format, "support"));
    if (support == stored.end()) {
      continue;
    }
    if (support->second["unsupported"].is_null()) {
      support->second = with_default(support->second, "format", format_to_json(format));
    }
    for (const CheckRow& row : record.checks) {
      if (row.id == kv_write_id(format, "scale-map") && row.observed_in_full &&
          !stored.contains(row.id)) {
        stored[row.id] = scale_map_trials(format, record.observations);
      }
    }
  }
}

}  // namespace quantgate
