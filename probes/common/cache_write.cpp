#include "probes/common/cache_write.hpp"

#include <fmt/core.h>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "probes/common/trials.hpp"
#include "reference/ggml_blocks.hpp"

namespace quantgate {
namespace {

std::vector<float> read_input(const Json& observation, const CacheShape& shape) {
  std::vector<float> values = floats_from_json(observation.at("values"));
  if (values.size() != shape.values()) {
    throw DataError("an input's size disagrees with its shape");
  }
  return values;
}

Json observe_support(KernelBackend& backend, std::string_view format) {
  try {
    return Json::Object{{"unsupported", Json()},
                        {"format", format_to_json(backend.writer(format).encoding.block)}};
  } catch (const Unsupported& reason) {
    return Json::Object{{"unsupported", reason.what()}};
  }
}

}  // namespace

std::string kv_write_id(const BlockFormat& format, std::string_view name) {
  return fmt::format("kv-write/{}/{}", format.name, name);
}

PagedCache run_writer(KernelBackend& backend, const PagedWrite& call) {
  PagedCache cache = call.cache;
  cache.bytes = backend.write_pages(call);
  if (cache.bytes.size() != call.cache.bytes.size()) {
    throw CheckError(
        "the writer returned a cache of another size; return the one that it was given");
  }
  return cache;
}

PagedCache fill_cache(KernelBackend& backend, PagedCache cache, std::span<const float> k,
                      std::span<const float> v, Random random) {
  const size_t width = cache.shape.token_values();
  PagedWrite write{std::move(cache)};
  for (const size_t slot : random.permutation(write.cache.shape.slots())) {
    write.k.insert(write.k.end(), &k[slot * width], &k[slot * width] + width);
    write.v.insert(write.v.end(), &v[slot * width], &v[slot * width] + width);
    write.slots.push_back(static_cast<int64_t>(slot));
  }
  return run_writer(backend, write);
}

Json::Object write_both_sides(KernelBackend& backend, const CacheFormat& format,
                              const CacheShape& shape, std::vector<float> values, Random random) {
  const PagedShape paged{(shape.tokens + 15) / 16, 16, shape.heads, shape.head_size};
  // The values end with the cache, whose last token is the likeliest to be forgotten.
  values.insert(values.begin(), paged.values() - values.size(), 0);
  const PagedCache cache = fill_cache(backend, {format, paged, poison}, values, values, random);
  const auto hex_of = [&](Side side) {
    return to_hex(pack_ggml(format.encoding.block,
                            cache.load(side, paged.slots() - shape.tokens, shape.tokens)));
  };
  Json::Object write{{"cache", hex_of(Side::v)}};
  if (const Json k = hex_of(Side::k); k != write.at("cache")) {
    write["k_cache"] = k;
  }
  return write;
}

Quantized stored_side(const BlockFormat& format, const CacheShape& shape, const Json& write,
                      Side side) {
  const bool apart = side == Side::k && !write["k_cache"].is_null();
  Quantized stored = unpack_ggml(format, from_hex(write.at(apart ? "k_cache" : "cache").text()));
  if (stored.elements.size() != shape.values()) {
    throw DataError("a cache's size disagrees with its shape");
  }
  return stored;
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

void observe_round_trip(KernelBackend& backend, Recorder& recorder, const std::string& key,
                        const CacheFormat& format, const CacheShape& shape, Input input) {
  const std::string input_key = fmt::format("kv-write/input/{}/{}x{}x{}", name_of(input),
                                            shape.tokens, shape.heads, shape.head_size);
  const Json stored_input = recorder.observe(input_key, [&] {
    Random random = recorder.random(input_key);
    return Json::Object{
        {"shape", shape_to_json(shape)},
        {"values", floats_to_json(draw(random, shape.values(), 1, input, shape.head_size))}};
  });
  recorder.observe(key, [&] {
    Json::Object write = write_both_sides(backend, format, shape, read_input(stored_input, shape),
                                          recorder.random(key));
    write["input"] = input_key;
    return write;
  });
}

RoundTrip read_round_trip(const Observations& observations, const std::string& key,
                          const BlockFormat& format, Side side) {
  const Json& write = observations.at(key);
  const Json& input = observations.at(write.at("input").text());
  const CacheShape shape = shape_from_json(input.at("shape"));
  return {shape, read_input(input, shape), stored_side(format, shape, write, side)};
}

PagedCache seen_as(const CacheFormat& format, PagedCache cache) {
  if (PagedCache(format, {1, cache.shape.page_size, cache.shape.heads, cache.shape.head_size})
          .side_bytes() != cache.side_bytes()) {
    throw CheckError(
        "the writer's and the reader's pages differ in size; declare the same format for both");
  }
  cache.format = format;
  for (GlobalScales& scales : cache.global_scales) {
    scales.sense = format.encoding.global_sense;
  }
  return cache;
}

Probe raw_writer_probe(Check check, const BlockFormat& usual,
                       void (*observe)(const CacheFormat&, KernelBackend&, Recorder&),
                       Judgement (*judge)(const BlockFormat&, const Observations&)) {
  const std::string key = kv_write_id(usual, "support");
  const std::string stopped_key = check.id + "/stopped";
  check.judge = [=](const Observations& observations) {
    const Json& support = observations.at(key);
    if (const Json reason = support.at("unsupported"); !reason.is_null()) {
      return Judgement{Verdict::skipped, reason.text()};
    }
    BlockFormat format = format_from_json(support.at("format"));
    format.name = usual.name;
    if (!observations.contains(stopped_key)) {
      return judge(format, observations);
    }
    Judgement stopped = judge_trials({}, observations.at(stopped_key));
    // The writes before one that was refused can show a fault, but never that there is none.
    try {
      const Judgement so_far = judge(format, observations);
      return so_far.verdict == Verdict::fail && stopped.verdict != Verdict::fail ? so_far : stopped;
    } catch (const DataError&) {
      return stopped;
    }
  };
  return {check, [=, id = check.id](KernelBackend& backend, Recorder& recorder) {
            const Json support =
                recorder.observe(key, [&] { return observe_support(backend, usual.name); });
            Trials trials(backend, usual.name, Depth::standard, recorder, id);
            if (support.at("unsupported").is_null() && !trials.attempt("the write", [&] {
                  observe(backend.writer(usual.name), backend, recorder);
                })) {
              recorder.observe(stopped_key, [&] { return trials.to_json(); });
            }
          }};
}

}  // namespace quantgate
