#include "probes/cache_write.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "reference/ggml_blocks.hpp"

namespace quantgate {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint8_t poison = 0xFF;  // NaN as E4M3, E8M0 and FP16

std::vector<float> make_input(Input input, const CacheShape& shape, Random random) {
  const std::array outliers = {random.below(shape.head_size), random.below(shape.head_size)};
  std::vector<float> values(shape.values());
  double magnitude = 1;
  for (size_t i = 0; i < values.size(); ++i) {
    if (input == Input::outlier_channels) {
      const size_t channel = i % shape.head_size;
      magnitude = channel == outliers[0] || channel == outliers[1] ? 20 : 1;
    } else if (input == Input::mixed_magnitudes && i % 16 == 0) {
      magnitude = std::exp2(6 * random.uniform() - 1);
    }
    values[i] = bf16.round(magnitude * random.normal());
  }
  return values;
}

std::vector<float> read_input(const Json& observation, const CacheShape& shape) {
  std::vector<float> values = floats_from_json(observation.at("values"));
  if (values.size() != shape.values()) {
    throw DataError("an input's size disagrees with its shape");
  }
  return values;
}

}  // namespace

std::string kv_write_id(const BlockFormat& format, std::string_view name) {
  return fmt::format("kv-write/{}/{}", format.name, name);
}

std::vector<uint8_t> fill_cache(KernelBackend& backend, const BlockFormat& format,
                                const CacheShape& shape, std::span<const float> values,
                                Random random) {
  CacheWrite write{format, shape};
  write.cache.assign(shape.values() / ggml_block_values(format) * ggml_block_bytes(format), poison);
  for (const size_t token : random.permutation(shape.tokens)) {
    const auto row = values.subspan(token * shape.token_values(), shape.token_values());
    write.rows.insert(write.rows.end(), row.begin(), row.end());
    write.slots.push_back(static_cast<int64_t>(token));
  }
  return backend.write_cache(write);
}

Json floats_to_json(std::span<const float> values) {
  return to_hex({reinterpret_cast<const uint8_t*>(values.data()), values.size_bytes()});
}

std::vector<float> floats_from_json(const Json& json) {
  const std::vector<uint8_t> bytes = from_hex(json.text());
  if (bytes.empty() || bytes.size() % sizeof(float) != 0) {
    throw DataError("a tensor's bytes are not whole floats");
  }
  std::vector<float> values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

Json shape_to_json(const CacheShape& shape) {
  return Json::Object{
      {"tokens", shape.tokens}, {"heads", shape.heads}, {"head_size", shape.head_size}};
}

CacheShape shape_from_json(const Json& json) {
  const auto size = [&](const char* name, int64_t multiple) {
    const int64_t value = json.at(name).integer();
    if (value <= 0 || value > (1 << 20) || value % multiple != 0) {
      throw DataError(fmt::format("a cache cannot have {} = {}", name, value));
    }
    return static_cast<size_t>(value);
  };
  return {size("tokens", 4), size("heads", 1), size("head_size", 64)};
}

Quantized cache_from_json(const BlockFormat& format, const CacheShape& shape, const Json& json) {
  Quantized stored = unpack_ggml(format, from_hex(json.text()));
  if (stored.elements.size() != shape.values()) {
    throw DataError("a cache's size disagrees with its shape");
  }
  return stored;
}

std::string_view name_of(Input input) {
  constexpr std::array names = {"gaussian", "outlier-channels", "mixed-magnitudes"};
  return names.at(static_cast<size_t>(input));
}

void observe_round_trip(KernelBackend& backend, Recorder& recorder, const std::string& key,
                        const BlockFormat& format, const CacheShape& shape, Input input) {
  const std::string input_key = fmt::format("kv-write/input/{}/{}x{}x{}", name_of(input),
                                            shape.tokens, shape.heads, shape.head_size);
  const Json stored_input = recorder.observe(input_key, [&] {
    return Json::Object{
        {"shape", shape_to_json(shape)},
        {"values", floats_to_json(make_input(input, shape, recorder.random(input_key)))}};
  });
  recorder.observe(key, [&] {
    const std::vector<float> values = read_input(stored_input, shape);
    return Json::Object{
        {"input", input_key},
        {"cache", to_hex(fill_cache(backend, format, shape, values, recorder.random(key)))}};
  });
}

RoundTrip read_round_trip(const Observations& observations, const std::string& key,
                          const BlockFormat& format) {
  const Json& write = observations.at(key);
  const Json& input = observations.at(write.at("input").text());
  const CacheShape shape = shape_from_json(input.at("shape"));
  return {shape, read_input(input, shape), cache_from_json(format, shape, write.at("cache"))};
}

}  // namespace quantgate
