#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/observations.hpp"
#include "runners/kernels/backend.hpp"

// What the writer probes share: making a write, and keeping it as an observation.
namespace quantgate {

// "kv-write/nvfp4/rel-l2"
std::string kv_write_id(const BlockFormat& format, std::string_view name);

// Has the backend fill a cache with `values`, which are in cache order, and returns its bytes. The
// tokens arrive shuffled, as in a paged cache, and every scale starts as NaN, so that a token that
// is misplaced or not written shows.
std::vector<uint8_t> fill_cache(KernelBackend& backend, const BlockFormat& format,
                                const CacheShape& shape, std::span<const float> values,
                                Random random);

// Tensors in observations are the hexadecimal of their little-endian bytes.
Json floats_to_json(std::span<const float> values);
std::vector<float> floats_from_json(const Json& json);
Json shape_to_json(const CacheShape& shape);
CacheShape shape_from_json(const Json& json);
Quantized cache_from_json(const BlockFormat& format, const CacheShape& shape, const Json& json);

enum class Input { gaussian, outlier_channels, mixed_magnitudes };
std::string_view name_of(Input input);

// Writes seeded BF16 values. They are stored once, for all formats, in an observation of their own.
void observe_round_trip(KernelBackend& backend, Recorder& recorder, const std::string& key,
                        const BlockFormat& format, const CacheShape& shape, Input input);

struct RoundTrip {
  CacheShape shape;
  std::vector<float> input;
  Quantized stored;
};
RoundTrip read_round_trip(const Observations& observations, const std::string& key,
                          const BlockFormat& format);

}  // namespace quantgate
