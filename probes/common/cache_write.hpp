#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/observations.hpp"
#include "probes/common/inputs.hpp"
#include "probes/common/tensor_json.hpp"
#include "probes/probes.hpp"

// What the writer's probes share: making a write, and keeping it as an observation.
namespace quantgate {

// "kv-write/nvfp4/rel-l2"
std::string kv_write_id(const BlockFormat& format, std::string_view name);

// NaN as E4M3, E5M2, E8M0, FP16 and BF16. A cache starts as this, so that what is not written
// shows.
inline constexpr uint8_t poison = 0xFF;

// Has the backend fill every slot. `k` and `v` are in cache order, but the tokens arrive shuffled,
// as in a paged cache.
PagedCache fill_cache(KernelBackend& backend, PagedCache cache, std::span<const float> k,
                      std::span<const float> v, Random random);
PagedCache run_writer(KernelBackend& backend, const PagedWrite& call);

// Writes the same values to both sides. The observation holds what V then holds, in ggml's blocks,
// and K too if that differs.
Json::Object write_both_sides(KernelBackend& backend, const CacheFormat& format,
                              const CacheShape& shape, std::vector<float> values, Random random);
Quantized stored_side(const BlockFormat& format, const CacheShape& shape, const Json& write,
                      Side side);

// The reader gets the writer's bytes and global scales untouched, as in an engine.
PagedCache seen_as(const CacheFormat& format, PagedCache cache);

Json shape_to_json(const CacheShape& shape);
CacheShape shape_from_json(const Json& json);

// Writes seeded BF16 values. They are stored once, for all formats, in an observation of their own.
void observe_round_trip(KernelBackend& backend, Recorder& recorder, const std::string& key,
                        const CacheFormat& format, const CacheShape& shape, Input input);

struct RoundTrip {
  CacheShape shape;
  std::vector<float> input;
  Quantized stored;
};
RoundTrip read_round_trip(const Observations& observations, const std::string& key,
                          const BlockFormat& format, Side side = Side::v);

// A probe that keeps the writer's bytes. Both halves get the format as the backend declares it.
Probe raw_writer_probe(Check check, const BlockFormat& usual,
                       void (*observe)(const CacheFormat&, KernelBackend&, Recorder&),
                       Judgement (*judge)(const BlockFormat&, const Observations&));

}  // namespace quantgate
