#include <algorithm>
#include <cmath>

#include "runners/kernels/emulated/kernels.hpp"

namespace quantgate {
namespace {

// 4-over-6 compares absolute errors here, as FlashInfer does; the reference compares squares.
float quantize_for_cache(const BlockFormat& format, std::span<const float> group, float global,
                         const Arithmetic& arithmetic, std::span<float> elements) {
  const auto loss = [&](float peak) {
    const float scale = quantize_group(format, group, global, peak, arithmetic, elements);
    float sum = 0;
    for (size_t i = 0; i < group.size(); ++i) {
      sum += std::abs(elements[i] * scale * global - group[i]);
    }
    return sum;
  };
  return quantize_group(format, group, global, format.four_over_six && loss(4) < loss(6) ? 4 : 6,
                        arithmetic, elements);
}

// The running softmax of one query head over some of the keys.
struct Partial {
  float top = -INFINITY;
  float total = 0;
  std::vector<float> sum;

  void add(float logit, const float* values, const Arithmetic& arithmetic) {
    const float new_top = arithmetic.subtracts_maximum ? logit : 0;
    if (new_top > top) {
      const float shrink = std::exp(top - new_top);
      total *= shrink;
      std::ranges::for_each(sum, [&](float& x) { x *= shrink; });
      top = new_top;
    }
    const float exact = logit == -INFINITY ? 0 : std::exp(logit - top);
    total += exact;
    const float weight = round_to_bf16(exact);
    for (size_t c = 0; c < sum.size(); ++c) {
      sum[c] += weight * values[c];
    }
    if (arithmetic.accumulator_bits < 24) {
      std::ranges::for_each(sum, [&](float& x) { x = accumulated(x, arithmetic); });
    }
  }

  void merge(const Partial& part, std::span<float> scratch) {
    part.finish(scratch);
    const float new_top = std::max(top, part.top);
    const float old_share = std::exp(top - new_top);
    const float new_share = std::exp(part.top - new_top) * part.total;
    std::ranges::transform(sum, scratch, sum.begin(),
                           [&](float a, float b) { return a * old_share + b * new_share; });
    total = total * old_share + new_share;
    top = new_top;
  }

  void finish(std::span<float> output) const {
    std::ranges::transform(sum, output.begin(),
                           [&](float x) { return total == 0 ? 0 : round_to_bf16(x / total); });
  }
};

// A sequence's K and V, dequantized.
struct Gathered {
  Sequence sequence;
  std::vector<float> k;
  std::vector<float> v;
};

void attend_head(const PagedAttention& call, const Arithmetic& arithmetic, const Gathered& cache,
                 const Visibility& visibility, size_t query, size_t head, const float* q,
                 std::span<float> output) {
  const PagedShape& shape = call.cache.shape;
  const size_t size = shape.head_size;
  const size_t keys = cache.sequence.keys;
  const size_t part_keys =
      arithmetic.order == SumOrder::split ? std::max<size_t>(48, keys / 7) : keys;
  const Arithmetic wide{arithmetic.order};
  Partial whole{.sum = std::vector<float>(size)};
  for (size_t start = 0; start < keys; start += part_keys) {
    Partial part{.sum = std::vector<float>(size)};
    for (size_t i = start; i < std::min(keys, start + part_keys); ++i) {
      const size_t key = arithmetic.order == SumOrder::backward ? keys - 1 - i : i;
      const size_t at = (key * shape.heads + head / (call.q_heads / shape.heads)) * size;
      if (key >= visibility.keys) {
        part.add(-INFINITY, &cache.v[at], arithmetic);
      } else if (visibility.sees(query, key)) {
        const float logit = sum_of_products(q, &cache.k[at], size, wide);
        const auto cap = static_cast<float>(call.soft_cap);
        part.add(cap == 0 ? logit : cap * std::tanh(logit / cap), &cache.v[at], arithmetic);
      }
    }
    if (part_keys >= keys) {
      whole = std::move(part);
    } else if (part.total != 0) {
      whole.merge(part, output);
    }
  }
  if (!call.sinks.empty()) {
    whole.add(call.sinks[head], std::vector<float>(size).data(), wide);
  }
  whole.finish(output);
}

}  // namespace

Quantized quantize_rows(const BlockFormat& format, std::span<const float> rows, size_t columns,
                        const GlobalScales& global, const Arithmetic& arithmetic) {
  Quantized result{.elements = std::vector<float>(rows.size())};
  for (size_t start = 0; start < rows.size(); start += format.group_size) {
    result.scales.push_back(quantize_for_cache(
        format, rows.subspan(start, format.group_size),
        global.multiplier(global.tile_of(start / columns, start % columns, columns)), arithmetic,
        std::span(result.elements).subspan(start, format.group_size)));
  }
  return result;
}

std::vector<uint8_t> emulate(const PagedWrite& call, const Arithmetic& arithmetic) {
  PagedCache cache = call.cache;
  const size_t width = cache.shape.token_values();
  for (const Side side : both_sides) {
    for (size_t i = 0; i < call.slots.size(); ++i) {
      if (call.slots[i] >= 0) {
        cache.store(
            side,
            quantize_rows(cache.format.encoding.block, call.rows(side).subspan(i * width, width),
                          width, cache.global(side), arithmetic),
            call.slots[i]);
      }
    }
  }
  return std::move(cache.bytes);
}

void emulate(const PagedAttention& call, const Arithmetic& arithmetic, std::span<float> output) {
  const size_t size = call.cache.shape.head_size;
  std::vector<float> q = quantize_activations(call.query_format, call.q, size, 1, arithmetic);
  std::ranges::for_each(q, [&](float& x) { x *= static_cast<float>(call.scale); });
  q = operand(std::move(q), arithmetic);
  Gathered cache{};
  size_t at = 0;
  for (const Sequence& sequence : call.sequences) {
    const size_t keys = arithmetic.masks_by_zero
                            ? sequence.pages.size() * call.cache.shape.page_size
                            : sequence.keys;
    if (keys != cache.sequence.keys || sequence.pages != cache.sequence.pages) {
      cache.sequence = {0, keys, sequence.pages};
      cache.k = operand(gather(call.cache, Side::k, cache.sequence), arithmetic);
      cache.v = operand(gather(call.cache, Side::v, cache.sequence), arithmetic);
    }
    const Visibility visibility = call.visibility(sequence);
    for (size_t row = 0; row < sequence.queries * call.q_heads; ++row, at += size) {
      attend_head(call, arithmetic, cache, visibility, row / call.q_heads, row % call.q_heads,
                  &q[at], output.subspan(at, size));
    }
  }
}

void emulate(const LatentAttention& call, const Arithmetic& arithmetic, std::span<float> output) {
  PagedAttention shared = call.paged;
  PagedCache& cache = shared.cache;
  for (size_t start = 0; start < cache.bytes.size(); start += 2 * cache.side_bytes()) {
    std::copy_n(&cache.bytes[start], cache.side_bytes(), &cache.bytes[start + cache.side_bytes()]);
  }
  cache.global(Side::v) = cache.global(Side::k);
  std::vector<float> whole(shared.q.size());
  emulate(shared, arithmetic, whole);
  for (size_t row = 0; row < whole.size() / cache.shape.head_size; ++row) {
    std::copy_n(&whole[row * cache.shape.head_size], call.rank, &output[row * call.rank]);
  }
}

}  // namespace quantgate
