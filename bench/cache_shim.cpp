// In LD_PRELOAD, this gives llama-server on the CPU an FP8 or NVFP4 cache, and plants faults in it.
// Rows are rounded as that format would round them, and stored in the server's F16 cache.
//
//   CACHE_SHIM_FORMAT   f16 (default), fp8, fp8_e5m2 or nvfp4
//   CACHE_SHIM_FAULT    none (default), or one of `fault_names`
//
// The server needs `--flash-attn on --cache-ram 0`.

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "bench/shim.hpp"

using namespace shim;

namespace {

constexpr int ggml_f16 = 1;

enum class Format { f16, fp8, fp8_e5m2, nvfp4 };
constexpr std::array<std::string_view, 4> format_names = {"f16", "fp8", "fp8_e5m2", "nvfp4"};

enum class Fault {
  none,
  swizzle,        // V scales are written swizzled and read linearly
  mild_swizzle,   // the same in every 4th layer, sparing the first 4 tokens
  decode_only,    // a decode step writes V a quarter too small
  page_edge,      // V is lost in the last slot of each page of 16
  dropped_scale,  // K's global scale of 1.25 is applied on writing and not on reading
  far_slots,      // from slot 1,024 on, V's scale is half what it should be
  truncation,     // values are rounded toward zero
  batch_rows,     // sequences that decode together get each other's V in every 4th layer
  saturation,     // K is clamped at 8
  swapped_pairs,  // neighbouring values of V change places, in two layers
};
constexpr std::array<std::string_view, 11> fault_names = {
    "none",      "swizzle",    "mild-swizzle", "decode-only", "page-edge",    "dropped-scale",
    "far-slots", "truncation", "batch-rows",   "saturation",  "swapped-pairs"};

const auto format = chosen<Format>("CACHE_SHIM_FORMAT", format_names);
const auto fault = chosen<Fault>("CACHE_SHIM_FAULT", fault_names);

constexpr size_t group_size = 16;
constexpr size_t groups_a_head = 4;
constexpr int64_t tokens_a_tile = 4;

// value = element * its group's scale
struct Row {
  std::vector<float> elements;
  std::vector<float> scales;
};

Row quantize(std::vector<float> values) {
  const bool toward_zero = fault == Fault::truncation;
  std::vector<float> scales(values.size() / group_size, 1);
  for (size_t group = 0; format != Format::f16 && group < scales.size(); ++group) {
    const std::span<float> part = std::span(values).subspan(group * group_size, group_size);
    SmallFloat element = format == Format::fp8 ? e4m3 : e5m2;
    if (format == Format::nvfp4) {
      const float extreme = std::ranges::max(part, {}, [](float x) { return std::abs(x); });
      scales[group] = e4m3.round(std::abs(extreme) / e2m1.largest);
      element = e2m1;
    }
    for (float& x : part) {
      x = scales[group] > 0 ? element.round(x / scales[group], toward_zero) : 0;
    }
  }
  return {std::move(values), std::move(scales)};
}

void store(const GgmlTensor& cache, int64_t slot, const Row& row) {
  static const auto to_f16 = reinterpret_cast<void (*)(const float*, void*, int64_t)>(
      dlsym(RTLD_DEFAULT, "ggml_fp32_to_fp16_row"));
  std::vector<float> values = row.elements;
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] *= row.scales[i / group_size];
  }
  to_f16(values.data(), cache.data + slot * cache.strides[1], std::ssize(values));
}

// Within a head and a tile, a scale is written with its token and its group exchanged.
void store_swizzled(const GgmlTensor& cache, int layer, int64_t slot, const Row& row) {
  static std::map<std::pair<int, int64_t>, Row> written;
  const int64_t first = slot - slot % tokens_a_tile;
  written[{layer, slot}].elements = row.elements;
  for (int64_t token = 0; token < tokens_a_tile; ++token) {
    Row& other = written[{layer, first + token}];
    other.scales.resize(row.scales.size());
    for (size_t head = 0; head < row.scales.size(); head += groups_a_head) {
      other.scales[head + slot - first] = row.scales[head + token];
    }
    store(cache, first + token, other);
  }
}

float gain(bool is_value, int64_t slot, bool decoding) {
  switch (fault) {
    case Fault::decode_only:
      return is_value && decoding ? 0.75F : 1;
    case Fault::page_edge:
      return is_value && slot % 16 == 15 ? 0 : 1;
    case Fault::dropped_scale:
      return is_value ? 1 : 0.8F;
    case Fault::far_slots:
      return is_value && slot >= 1024 ? 0.5F : 1;
    default:
      return 1;
  }
}

void write_rows(const GgmlTensor& cache, bool is_value, int layer) {
  const GgmlTensor& rows = *cache.sources[0];
  const std::span slots(reinterpret_cast<const int64_t*>(cache.sources[1]->data), rows.sizes[1]);
  // Before it was flattened, the cache had a plane for each sequence.
  const int64_t slots_a_sequence = (cache.viewed != nullptr ? *cache.viewed : cache).sizes[1];
  const bool sparse_layer = is_value && layer % 4 == 3;
  const bool one_row_each = std::ranges::adjacent_find(slots, [](int64_t a, int64_t b) {
                              return b == a + 1;
                            }) == slots.end();
  const size_t shift = fault == Fault::batch_rows && sparse_layer && one_row_each ? 1 : 0;
  for (size_t i = 0; i < slots.size(); ++i) {
    const auto* source =
        reinterpret_cast<const float*>(rows.data + (i + shift) % slots.size() * rows.strides[1]);
    std::vector<float> values(source, source + rows.sizes[0]);
    for (float& x : values) {
      x *= gain(is_value, slots[i], one_row_each);
      x = fault == Fault::saturation && !is_value ? std::clamp(x, -8.0F, 8.0F) : x;
    }
    if (fault == Fault::swapped_pairs && is_value && (layer == 9 || layer == 20)) {
      for (size_t pair = 0; pair < values.size(); pair += 2) {
        std::swap(values[pair], values[pair + 1]);
      }
    }
    if ((fault == Fault::swizzle && is_value) || (fault == Fault::mild_swizzle && sparse_layer &&
                                                  slots[i] % slots_a_sequence >= tokens_a_tile)) {
      store_swizzled(cache, layer, slots[i], quantize(std::move(values)));
    } else {
      store(cache, slots[i], quantize(std::move(values)));
    }
  }
}

}  // namespace

extern "C" void ggml_compute_forward_set_rows(const ComputeParams* params,
                                              GgmlTensor* destination) {
  const GgmlTensor& cache = destination->viewed != nullptr ? *destination->viewed : *destination;
  char part = 0;
  int layer = 0;
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): llama.cpp's own names
  if (cache.type != ggml_f16 || std::sscanf(cache.name.data(), "cache_%c_l%d", &part, &layer) < 2) {
    static const auto original = reinterpret_cast<decltype(&ggml_compute_forward_set_rows)>(
        dlsym(RTLD_NEXT, "ggml_compute_forward_set_rows"));
    original(params, destination);
  } else if (params->thread == 0) {
    write_rows(*destination, part == 'v', layer);
  }
}
