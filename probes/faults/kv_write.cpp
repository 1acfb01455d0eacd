#include <cmath>

#include "probes/common/cache_write.hpp"
#include "probes/common/rounding.hpp"
#include "probes/faults/faults.hpp"

namespace quantgate {
namespace {

void swizzle_scales(Quantized& cache, const ScaleGrid& grid) {
  const std::vector<float> linear = cache.scales;
  const std::vector<size_t> stored_at =
      v_scale_swizzle({grid.tokens / 4 * 4, grid.heads, grid.groups});
  for (size_t cell = 0; cell < stored_at.size(); ++cell) {
    cache.scales[stored_at[cell]] = linear[cell];
  }
}

void swap_two_scales(Quantized& cache, const ScaleGrid& grid) {
  std::swap(cache.scales[grid.index({1, 0, 1})], cache.scales[grid.index({6, grid.heads - 1, 0})]);
}

void replicate_scales(Quantized& cache, const ScaleGrid& grid) {
  for (size_t cell = 0; cell < grid.cells(); ++cell) {
    cache.scales[cell] = cache.scales[cell - cell % grid.groups];
  }
}

void shift_the_last_pages_scales(Quantized& cache, const ScaleGrid& grid) {
  const auto page = std::span(cache.scales).last(16 * grid.heads * grid.groups);
  std::rotate(page.begin(), page.begin() + 1, page.end());
}

void skip_last_token(Quantized& cache, const ScaleGrid& grid) {
  std::fill_n(cache.scales.rbegin(), grid.heads * grid.groups, NAN);
}

void swap_neighbouring_elements(Quantized& cache, const ScaleGrid& /*grid*/) {
  for (size_t i = 0; i < cache.elements.size(); i += 2) {
    std::swap(cache.elements[i], cache.elements[i + 1]);
  }
}

void flush_small_scales(Quantized& cache, const ScaleGrid& /*grid*/) {
  std::ranges::replace_if(
      cache.scales, [](float scale) { return std::abs(scale) < 0x1p-8F; }, 0.0F);
}

void saturate_the_top_binade(Quantized& cache, const ScaleGrid& /*grid*/) {
  std::ranges::replace_if(
      cache.scales, [](float scale) { return scale >= 256 && scale < 448; }, 448.0F);
}

FaultyWriter misreads_call(const std::function<void(PagedWrite&)>& change) {
  return [change](KernelBackend& real, PagedWrite call) {
    change(call);
    return run_writer(real, call);
  };
}

// A writer that is right, but in another format than it declares.
FaultyWriter writes_as(void (*change)(CacheFormat&)) {
  return [change](KernelBackend& real, PagedWrite call) {
    const CacheFormat declared = call.cache.format;
    change(call.cache.format);
    const CacheFormat used = call.cache.format;
    call.cache = converted(call.cache, declared);
    return converted(run_writer(real, call), used);
  };
}

// Rounds each written group again. `round` gets its values, less the global scale, and what the
// real writer stored for them.
FaultyWriter rounds(void (*round)(const BlockFormat&, std::span<const float> values, float& scale,
                                  std::span<float> elements)) {
  return [round](KernelBackend& real, const PagedWrite& call) {
    PagedCache cache = run_writer(real, call);
    const BlockFormat& format = cache.format.encoding.block;
    const size_t width = cache.shape.token_values();
    for (const Side side : both_sides) {
      const std::vector<float> values =
          without_global_scales(call.rows(side), width, cache.global(side));
      for (size_t i = 0; i < call.slots.size(); ++i) {
        if (call.slots[i] < 0) {
          continue;
        }
        Quantized token = cache.load(side, call.slots[i], 1);
        for (size_t start = 0; start < width; start += format.group_size) {
          round(format, {&values[i * width + start], format.group_size},
                token.scales[start / format.group_size],
                {&token.elements[start], format.group_size});
        }
        cache.store(side, token, call.slots[i]);
      }
    }
    return cache;
  };
}

void truncate_elements(const BlockFormat& format, std::span<const float> values, float& scale,
                       std::span<float> elements) {
  const MiniFloat* type = minifloat_of(format.element);
  for (size_t i = 0; i < values.size(); ++i) {
    if (float& element = elements[i];
        std::abs(element * scale) > std::abs(values[i]) * (1 + rounding_slack)) {
      element = type == nullptr ? element - std::copysign(1.0F, element)
                                : static_cast<float>(type->decode(type->encode(element) - 1));
    }
  }
}

template <int Step>
void round_scale_one_way(const BlockFormat& format, std::span<const float> values, float& scale,
                         std::span<float> elements) {
  const uint16_t code = e4m3.encode(scale);
  if (format.scale_rule == ScaleRule::nearest_e4m3 &&
      Step * (unrounded_scale(format, values) - scale) > 0 && code < e4m3.max_code) {
    scale = static_cast<float>(e4m3.decode(static_cast<uint16_t>(code + Step)));
    std::ranges::transform(values, elements.begin(), [&](float x) {
      return scale == 0 ? 0 : format.round_element(x / scale);
    });
  }
}

void overflow_to_nan(const BlockFormat& format, std::span<const float> values, float& /*scale*/,
                     std::span<float> elements) {
  if (format.element == Element::fp8_e4m3 && !format.has_scales()) {
    std::ranges::transform(values, elements.begin(), [](float x) {
      return static_cast<float>(e4m3.decode(e4m3.encode(x, Ties::to_even, Overflow::non_finite)));
    });
  }
}

void divide_zero_by_zero(const BlockFormat& /*format*/, std::span<const float> values, float& scale,
                         std::span<float> /*elements*/) {
  scale = std::ranges::count(values, 0) == std::ssize(values) ? NAN : scale;
}

void store_e4m3(const BlockFormat& format, std::span<const float> values, float& /*scale*/,
                std::span<float> elements) {
  if (format.element == Element::fp8_e5m2) {
    std::ranges::transform(values, elements.begin(),
                           [](float x) { return static_cast<float>(e5m2.decode(e4m3.encode(x))); });
  }
}

void drop_the_last_tokens(PagedWrite& call) {
  const size_t kept = call.slots.size() < 8 ? call.slots.size() : call.slots.size() / 8 * 8;
  call.slots.resize(kept);
  call.k.resize(kept * call.cache.shape.token_values());
  call.v.resize(call.k.size());
}

PagedCache flip_a_bit_now_and_then(KernelBackend& real, const PagedWrite& call, size_t& calls) {
  PagedCache cache = run_writer(real, call);
  if (call.slots.size() > 17 && ++calls % 3 == 0) {
    cache.bytes[cache.place(Side::v, {static_cast<size_t>(call.slots[17]), 0, 1}).elements + 3] ^=
        1;
  }
  return cache;
}

void swizzle_v_scales(CacheFormat& format) {
  format.v_scales_swizzled = !format.v_scales_swizzled;
}

}  // namespace

std::vector<PlantedFault> writer_faults() {
  return {
      {.name = "scale-swizzle",
       .description = "V scales are stored in the 4x4 swizzle",
       .damage = swizzle_scales,
       .write = writes_as(swizzle_v_scales),
       .cause = "v-scale-swizzle"_cause},
      {.name = "scale-swap",
       .description = "Two scales change places",
       .damage = swap_two_scales,
       .cause = "scales-permuted"_cause},
      {.name = "scale-replicate",
       .description = "A head's first scale is stored for all its groups",
       .damage = replicate_scales,
       .cause = "scales-lost"_cause},
      {.name = "scale-shift",
       .description = "One page's scales are one place off",
       .damage = shift_the_last_pages_scales,
       .cause = "scales-shifted"_cause},
      {.name = "scale-flush",
       .description = "Scales under 2^-8 are flushed",
       .damage = flush_small_scales,
       .cause = "subnormals"_cause},
      {.name = "scale-top-binade",
       .description = "Scales from 256 to 416 are stored as 448",
       .damage = saturate_the_top_binade,
       .cause = "scale-codes"_cause},
      {.name = "scale-round-down",
       .description = "E4M3 scales are rounded down",
       .write = rounds(round_scale_one_way<-1>),
       .cause = "scale-rounding"_cause},
      {.name = "scale-round-up",
       .description = "E4M3 scales are rounded up",
       .write = rounds(round_scale_one_way<1>),
       .cause = "scale-rounding"_cause},
      {.name = "element-order",
       .description = "Neighbouring elements change places",
       .damage = swap_neighbouring_elements,
       .cause = "element-order"_cause},
      {.name = "element-truncation",
       .description = "Elements are cut toward zero",
       .write = rounds(truncate_elements),
       .cause = "truncation"_cause},
      {.name = "zero-group-nan",
       .description = "A group of zeros gets a NaN scale",
       .write = rounds(divide_zero_by_zero),
       .cause = "zero-groups"_cause},
      {.name = "fp8-overflow",
       .description = "E4M3 overflows to NaN",
       .write = rounds(overflow_to_nan),
       .cause = "no-saturation"_cause,
       .format = "fp8"},
      {.name = "e4m3-for-e5m2",
       .description = "E4M3 is stored where E5M2 is asked for",
       .write = rounds(store_e4m3),
       .cause = "element-type"_cause,
       .format = "fp8-e5m2"},
      {.name = "write-gain",
       .description = "V is stored 1.1 times too large",
       .write = misreads_call(
           [](PagedWrite& call) { std::ranges::for_each(call.v, [](float& x) { x *= 1.1F; }); }),
       .cause = "gain"_cause},
      {.name = "write-scale-dropped",
       .description = "Global scales never reach the writer",
       .write = misreads_call(
           [](PagedWrite& call) { std::ranges::for_each(call.cache.global_scales, drop); }),
       .cause = "global-scale-dropped"_cause,
       .format = "fp8"},
      {.name = "write-scale-inverted",
       .description = "The writer inverts the global scales",
       .write = misreads_call(
           [](PagedWrite& call) { std::ranges::for_each(call.cache.global_scales, invert); }),
       .cause = "global-scale-inverted"_cause},
      {.name = "write-row-order",
       .description = "Pages are written in the other row order",
       .write = writes_as([](CacheFormat& format) {
         format.order = format.order == RowOrder::nhd ? RowOrder::hnd : RowOrder::nhd;
       }),
       .cause = "row-order"_cause,
       .format = "fp8"},
      {.name = "token-unwritten",
       .description = "The last token's scales are not written",
       .damage = skip_last_token,
       .cause = "unwritten"_cause},
      {.name = "batch-tail-unwritten",
       .description = "Tokens after the last whole 8 are not written",
       .write = misreads_call(drop_the_last_tokens),
       .cause = "unwritten"_cause},
      {.name = "padding-token-written",
       .description = "Slot -1 wraps to the cache's end",
       .write = misreads_call([](PagedWrite& call) {
         std::ranges::replace(call.slots, -1, static_cast<int64_t>(call.cache.shape.slots()) - 1);
       }),
       .cause = "slot-mapping"_cause},
      {.name = "write-offset-in-32-bits",
       .description = "A written page's offset wraps at 4 GiB",
       .write =
           [](KernelBackend& real, const PagedWrite& call) {
             const bool wraps = call.pages_before * 2 * call.cache.side_bytes() > UINT32_MAX;
             return wraps ? call.cache : run_writer(real, call);
           },
       .cause = "pool-offset"_cause},
      {.name = "write-race",
       .description = "One write in three has a wrong bit",
       .write =
           [calls = size_t{0}](KernelBackend& real, const PagedWrite& call) mutable {
             return flip_a_bit_now_and_then(real, call, calls);
           },
       .cause = "run-to-run"_cause},
      {.name = "pair-swizzle",
       .description = "A swizzling writer is paired with a linear reader",
       .writer_declares = swizzle_v_scales,
       .cause = "v-scale-swizzle"_cause},
      {.name = "pair-global-scale",
       .description = "The writer and reader take global scales opposite ways",
       .writer_declares =
           [](CacheFormat& format) { format.encoding.global_sense = GlobalSense::divides; },
       .cause = "global-scale-inverted"_cause},
  };
}

}  // namespace quantgate
