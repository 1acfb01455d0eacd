#include "runners/kernels/emulated_kernels.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace quantgate {
namespace {

float divide(float a, float b, const Arithmetic& arithmetic) {
  return arithmetic.reciprocal ? a * (1 / b) : a / b;
}

float accumulated(float sum, const Arithmetic& arithmetic) {
  const int dropped = 24 - arithmetic.accumulator_bits;
  const auto bits = std::bit_cast<uint32_t>(sum);
  return dropped == 0
             ? sum
             : std::bit_cast<float>((bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1U)) >>
                                    dropped << dropped);
}

std::vector<float> operand(std::vector<float> values, const Arithmetic& arithmetic) {
  return rounded(std::move(values),
                 arithmetic.bf16_operands ? Precision::bfloat16 : Precision::float64);
}

// Sixteen products at a time, as a tensor core takes them.
float sum_of_products(const float* a, const float* b, size_t size, const Arithmetic& arithmetic) {
  constexpr size_t step = 16;
  std::array<float, 4> parts{};
  for (size_t i = 0; i < size / step; ++i) {
    const size_t start = step * (arithmetic.order == SumOrder::backward ? size / step - 1 - i : i);
    std::array<float, 4> lanes{};
    for (size_t j = 0; j < step; j += lanes.size()) {
      for (size_t lane = 0; lane < lanes.size(); ++lane) {
        lanes[lane] += a[start + j + lane] * b[start + j + lane];
      }
    }
    float& sum = parts[arithmetic.order == SumOrder::split ? i % parts.size() : 0];
    sum = accumulated(sum + ((lanes[0] + lanes[2]) + (lanes[1] + lanes[3])), arithmetic);
  }
  return (parts[0] + parts[1]) + (parts[2] + parts[3]);
}

// Rounds one group into `elements`, and returns its scale. `global` multiplies when decoding.
float quantize_group(const BlockFormat& format, std::span<const float> group, float global,
                     float peak, const Arithmetic& arithmetic, std::span<float> elements) {
  float scale = 1;
  if (format.scale_rule == ScaleRule::nearest_e4m3) {
    const float largest =
        std::abs(std::ranges::max(group, {}, [](float x) { return std::abs(x); }));
    scale = e4m3.round(divide(divide(largest, peak, arithmetic), global, arithmetic),
                       format.scale_ties);
  } else if (format.has_scales()) {
    scale = quantize(format, group, 1 / global).scales[0];
  }
  for (size_t i = 0; i < group.size(); ++i) {
    elements[i] =
        scale == 0 ? 0 : format.round_element(divide(group[i], scale * global, arithmetic));
  }
  return scale;
}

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

std::vector<float> quantize_activations(const ActivationFormat& activations,
                                        std::vector<float> rows, size_t columns, float global,
                                        const Arithmetic& arithmetic) {
  if (!activations.block) {
    return rows;
  }
  BlockFormat format = *activations.block;
  format.group_size = format.group_size == 0 ? columns : format.group_size;
  for (size_t start = 0; start < rows.size(); start += format.group_size) {
    const std::span group = std::span(rows).subspan(start, format.group_size);
    const float scale = quantize_group(format, group, global, 6, arithmetic, group);
    std::ranges::for_each(group, [&](float& element) { element *= scale * global; });
  }
  return rows;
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

std::vector<float> project(const Weights& weights, std::vector<float> x,
                           const ActivationFormat& activations, float global,
                           const Arithmetic& arithmetic) {
  const size_t columns = weights.columns;
  x = quantize_activations(activations, std::move(x), columns, global, arithmetic);
  const std::vector<float> values = operand(weights.read(), arithmetic);
  std::vector<float> y(x.size() / columns * weights.rows);
  for (size_t i = 0; i < y.size(); ++i) {
    y[i] = sum_of_products(&x[i / weights.rows * columns], &values[i % weights.rows * columns],
                           columns, arithmetic);
  }
  return y;
}

// Adds an expert's output for each token whose weight is not zero.
void add_expert(const Moe& call, const Expert& expert, const std::vector<float>& weights,
                bool weigh_input, const Arithmetic& arithmetic, std::vector<float>& y) {
  const size_t hidden = call.hidden();
  const size_t inner = expert.down.columns;
  std::vector<size_t> tokens;
  std::vector<float> x;
  for (size_t token = 0; token < weights.size(); ++token) {
    if (weights[token] != 0) {
      tokens.push_back(token);
      for (const float value : call.x_of(token)) {
        x.push_back(weigh_input ? round_to_bf16(value * weights[token]) : value);
      }
    }
  }
  if (tokens.empty()) {
    return;
  }
  const std::vector<float> both = operand(
      project(expert.gate_up, x, call.activations, call.input_scale, arithmetic), arithmetic);
  std::vector<float> h(tokens.size() * inner);
  for (size_t i = 0; i < h.size(); ++i) {
    const float* pair = &both[i / inner * 2 * inner + i % inner];
    h[i] = round_to_bf16(static_cast<float>(
        call.swiglu(pair[call.up_first ? inner : 0], pair[call.up_first ? 0 : inner])));
  }
  const std::vector<float> out =
      operand(project(expert.down, h, call.activations, call.inner_scale, arithmetic), arithmetic);
  for (size_t i = 0; i < out.size(); ++i) {
    y[tokens[i / hidden] * hidden + i % hidden] +=
        out[i] * (weigh_input ? 1 : weights[tokens[i / hidden]]);
  }
}

}  // namespace

std::vector<uint8_t> emulate(const PagedWrite& call, const Arithmetic& arithmetic) {
  PagedCache cache = call.cache;
  const BlockFormat& format = cache.format.encoding.block;
  const size_t width = cache.shape.token_values();
  Quantized token{std::vector<float>(width / format.group_size), std::vector<float>(width)};
  for (const Side side : both_sides) {
    const GlobalScales& global = cache.global(side);
    for (size_t i = 0; i < call.slots.size(); ++i) {
      for (size_t start = 0; start < width; start += format.group_size) {
        token.scales[start / format.group_size] = quantize_for_cache(
            format, call.rows(side).subspan(i * width + start, format.group_size),
            global.multiplier(global.tile_of(0, start, width)), arithmetic,
            std::span(token.elements).subspan(start, format.group_size));
      }
      if (call.slots[i] >= 0) {
        cache.store(side, token, call.slots[i]);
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

void emulate(const Gemm& call, const Arithmetic& arithmetic, std::span<float> output) {
  std::ranges::transform(
      project(call.weights, call.x, call.activations, call.activation_scale, arithmetic),
      output.begin(), round_to_bf16);
}

void emulate(const Moe& call, const Arithmetic& arithmetic, std::span<float> output) {
  std::vector<std::vector<float>> weights(call.experts.size(), std::vector<float>(call.tokens()));
  std::vector<float> shared_weights(call.tokens(), 1);
  for (size_t token = 0; token < call.tokens(); ++token) {
    for (const auto [expert, weight] : route(call.routing, call.logits_of(token)).choices) {
      weights[expert][token] = static_cast<float>(weight);
    }
    if (!call.shared_gate.empty()) {
      shared_weights[token] =
          1 / (1 + std::exp(-sum_of_products(call.shared_gate.data(), call.x_of(token).data(),
                                             call.hidden(), arithmetic)));
    }
  }
  std::vector<float> y(call.x.size());
  for (size_t expert = 0; expert < weights.size(); ++expert) {
    add_expert(call, call.experts[expert], weights[expert], call.weigh_input, arithmetic, y);
  }
  if (call.shared) {
    add_expert(call, *call.shared, shared_weights, false, arithmetic, y);
  }
  std::ranges::transform(y, output.begin(), round_to_bf16);
}

}  // namespace quantgate
