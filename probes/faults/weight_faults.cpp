// Faults in GEMMs and mixtures of experts.

#include <bit>
#include <cmath>

#include "probes/faults/faults.hpp"
#include "runners/kernels/emulated_kernels.hpp"

namespace quantgate {
namespace {

// `scale_at(row, column)` gives the scales that the kernel uses.
template <class ScaleAt>
void replace_scales(Weights& weights, ScaleAt scale_at) {
  const size_t columns = weights.scales().columns;
  Quantized stored = weights.load();
  for (size_t group = 0; group < stored.scales.size(); ++group) {
    stored.scales[group] = scale_at(group / columns, group % columns);
  }
  weights.store(stored);
}

// The scale at an index of a scale buffer; past its end, zero.
float scale_in(const Encoding& encoding, std::span<const uint8_t> buffer, size_t index) {
  const size_t at = index * encoding.scale_bytes();
  return at < buffer.size() ? encoding.load_scale(&buffer[at]) : 0;
}

bool has_scale_plane(const Weights& weights) {
  return weights.format.encoding.packing == Packing::planes &&
         weights.format.encoding.block.has_scales();
}

FaultyKernel<Gemm> reads_scales_as(ScaleTiling tiling) {
  return misreads<Gemm>([tiling](Gemm& call) {
    if (const Weights stored = call.weights; has_scale_plane(stored)) {
      const TiledScales assumed{tiling, stored.rows, stored.scales().columns};
      replace_scales(call.weights, [&](size_t row, size_t column) {
        return scale_in(stored.format.encoding,
                        std::span(stored.bytes).subspan(stored.scales_offset()),
                        assumed.index(row, column));
      });
    }
  });
}

FaultyKernel<Gemm> with_global_scales(void (*change)(GlobalScales&)) {
  return misreads<Gemm>([change](Gemm& call) { change(call.weights.global); });
}

void take_the_largest(GlobalScales& global) {
  if (!global.values.empty()) {
    std::ranges::fill(global.values, std::ranges::max(global.values));
  }
}

// The slots after the first hold whatever was there before.
void take_the_largest_of_stale_slots(GlobalScales& global) {
  if (global.values.size() > 1) {
    std::ranges::fill(global.values, std::max(global.values[0], 0.9F));
  }
}

// A BF16 scale's bytes are a float's lower half, under a neighbour's.
void read_bf16_as_fp32(GlobalScales& global) {
  for (float& scale : global.values) {
    scale = scale == 1 ? 1 : std::bit_cast<float>(0x3C230000U | bf16.encode(scale));
  }
}

void keep_the_exponent(GlobalScales& global) {
  std::ranges::for_each(global.values,
                        [](float& scale) { scale = std::exp2(std::floor(std::log2(scale))); });
}

void transpose_tiles(Gemm& call) {
  GlobalScales& global = call.weights.global;
  const size_t across = global.tiles(1, call.weights.columns);
  const std::vector<float> given = global.values;
  for (size_t tile = 0; tile < given.size(); ++tile) {
    global.values[tile] = given[tile % across * (given.size() / across) + tile / across];
  }
}

void underflow_small_scales(Gemm& call) {
  const std::vector<float> stored = call.weights.load().scales;
  const size_t columns = call.weights.scales().columns;
  replace_scales(call.weights, [&](size_t row, size_t column) {
    const float scale = stored[row * columns + column];
    return scale < 0x1p-4F ? 0 : scale;
  });
}

// Elements past the edge are zeros, but zero times NaN is not.
void multiply_the_padding_too(KernelBackend& real, const Gemm& call, std::span<float> output) {
  real.multiply(call, output);
  const Weights& weights = call.weights;
  if (has_scale_plane(weights)) {
    const float last =
        scale_in(weights.format.encoding, std::span(weights.bytes).subspan(weights.scales_offset()),
                 weights.scales().size() - 1);
    output[call.tokens() * weights.rows - 1] += 0 * last;
  }
}

// The activations' scales share a buffer between calls, and rows past the batch's are not cleared.
struct LeaksItsWorkspace {
  size_t earlier_tokens = 0;

  void operator()(const OutputShape& shape, std::span<float> output) {
    output[0] *= earlier_tokens > 128 && shape.rows < 128 ? 2 : 1;
    earlier_tokens = shape.rows;
  }
};

void skip_the_last_columns(KernelBackend& real, const Gemm& call, std::span<float> output) {
  std::vector<float> result(output.size());
  real.multiply(call, result);
  const size_t rows = call.weights.rows;
  for (size_t token = 0; token < call.tokens(); ++token) {
    std::copy_n(&result[token * rows], rows / 16 * 16, &output[token * rows]);
  }
}

void read_fp32_bias_as_bf16(Moe& call) {
  const std::vector<float> given = call.routing.bias;
  const auto halves = std::as_bytes(std::span(given));
  for (size_t i = 0; i < given.size(); ++i) {
    const auto code = static_cast<uint16_t>(std::to_integer<int>(halves[2 * i]) |
                                            std::to_integer<int>(halves[2 * i + 1]) << 8);
    call.routing.bias[i] = static_cast<float>(bf16.decode(code));
  }
}

// The logits become the final weights, which a router that takes them as they are then uses.
void weigh_by_biased_keys(Moe& call) {
  const Routing routing = call.routing;
  if (routing.bias.empty()) {
    return;
  }
  for (size_t token = 0; token < call.tokens(); ++token) {
    std::vector<float> keys(call.experts.size(), -INFINITY);
    for (const Choice choice : route(routing, call.logits_of(token)).choices) {
      keys[choice.expert] =
          1 / (1 + std::exp(-call.logits_of(token)[choice.expert])) + routing.bias[choice.expert];
    }
    std::ranges::copy(keys, &call.logits[token * keys.size()]);
  }
  call.routing = {RoutingMethod::top_k_logits, Routing::Score::logit, routing.top_k, true};
  call.routing.factor = routing.factor;
}

void decode_subnormals_as_normal(Moe& call) {
  for (Expert& expert : call.experts) {
    Quantized stored = expert.down.load();
    std::ranges::for_each(stored.scales, [](float& scale) { scale = subnormal_as_normal(scale); });
    expert.down.store(stored);
  }
}

// The experts' padded scale tiles lie end to end, but are found by their unpadded size.
void offset_experts_without_padding(Moe& call) {
  std::vector<uint8_t> buffer;
  for (const Expert& expert : call.experts) {
    std::ranges::copy(std::span(expert.down.bytes).subspan(expert.down.scales_offset()),
                      std::back_inserter(buffer));
  }
  for (size_t number = 0; number < call.experts.size() && has_scale_plane(call.experts[0].down);
       ++number) {
    Weights& down = call.experts[number].down;
    const TiledScales tiles = down.scales();
    replace_scales(down, [&](size_t row, size_t column) {
      return scale_in(down.format.encoding, buffer,
                      number * tiles.rows * tiles.columns + tiles.index(row, column));
    });
  }
}

}  // namespace

std::vector<PlantedFault> gemm_faults() {
  return {
      {.name = "tiles-as-row-major",
       .description = "Tiled scales are read row by row",
       .multiply = reads_scales_as(ScaleTiling::row_major),
       .cause = cause::scale_tiles},
      {.name = "tiles-as-8x4",
       .description = "128x4 scale tiles are read as 8x4",
       .multiply = reads_scales_as(ScaleTiling::tiles_8x4),
       .cause = cause::scale_tiles,
       .format = "mxfp8"},
      {.name = "gemm-scale-dropped",
       .description = "The weights' global scale is not applied",
       .multiply = with_global_scales(drop),
       .cause = cause::global_scale_dropped},
      {.name = "gemm-scale-inverted",
       .description = "The weights' global scale is inverted",
       .multiply = with_global_scales(invert),
       .cause = cause::global_scale_inverted,
       .emulation = "reciprocal"},
      {.name = "fused-largest-scale",
       .description = "Fused projections share their largest global scale",
       .multiply = with_global_scales(take_the_largest),
       .cause = cause::global_scale_mixed_up},
      {.name = "fused-stale-slots",
       .description = "That largest is taken over uninitialised slots",
       .multiply = with_global_scales(take_the_largest_of_stale_slots),
       .cause = cause::global_scale_misread},
      {.name = "bf16-scale-as-fp32",
       .description = "A BF16 global scale is read as FP32",
       .multiply = with_global_scales(read_bf16_as_fp32),
       .cause = cause::global_scale_misread},
      {.name = "fp32-scales-as-e8m0",
       .description = "FP32 block scales lose their mantissas",
       .multiply = with_global_scales(keep_the_exponent),
       .cause = cause::global_scale_misread,
       .format = "fp8-block"},
      {.name = "block-scales-transposed",
       .description = "128x128 block scales are read transposed",
       .multiply = misreads<Gemm>(transpose_tiles),
       .cause = cause::global_scale_mixed_up,
       .format = "fp8-block"},
      {.name = "small-scales-underflow",
       .description = "Repacking loses scales under 2^-4",
       .multiply = misreads<Gemm>(underflow_small_scales),
       .cause = cause::scale_codes,
       .emulation = "backward"},
      {.name = "tile-padding-read",
       .description = "The scale tiles' padding is multiplied in",
       .multiply = multiply_the_padding_too,
       .cause = cause::padding},
      {.name = "stale-workspace",
       .description = "A large batch's scales leak into the next",
       .multiply = spoils<Gemm>(LeaksItsWorkspace()),
       .cause = cause::stale_state},
      {.name = "gemm-accumulator",
       .description = "The GEMM sums in BF16",
       .multiply = [](KernelBackend&, const Gemm& call,
                      std::span<float> output) { emulate(call, {.accumulator_bits = 8}, output); },
       .cause = cause::accumulation,
       .format = "fp8"},
      {.name = "columns-unwritten",
       .description = "Outputs after the last whole 16 are not written",
       .multiply = skip_the_last_columns,
       .cause = cause::unwritten,
       .format = "fp8"},
  };
}

std::vector<PlantedFault> moe_faults() {
  return {
      {.name = "routed-scale-dropped",
       .description = "The routed scaling factor is not forwarded",
       .mix = misreads<Moe>([](Moe& call) { call.routing.factor = 1; }),
       .cause = cause::routed_scale},
      {.name = "bias-read-as-bf16",
       .description = "An FP32 routing bias is read as BF16",
       .mix = misreads<Moe>(read_fp32_bias_as_bf16),
       .cause = cause::router_bias},
      {.name = "bias-rounded",
       .description = "The routing bias is rounded to BF16",
       .mix = misreads<Moe>([](Moe& call) {
         std::ranges::transform(call.routing.bias, call.routing.bias.begin(), round_to_bf16);
       }),
       .cause = cause::router_bias,
       .format = "bf16"},
      {.name = "bias-in-weights",
       .description = "The routing bias is added to the weights",
       .mix = misreads<Moe>(weigh_by_biased_keys),
       .cause = cause::router_bias,
       .format = "fp8"},
      {.name = "groups-ignored",
       .description = "Grouped routing ignores its groups",
       .mix = misreads<Moe>([](Moe& call) { call.routing.top_groups = call.routing.groups; }),
       .cause = cause::router_choice,
       .format = "fp8-block"},
      {.name = "not-renormalized",
       .description = "Router weights are never renormalized",
       .mix = misreads<Moe>([](Moe& call) { call.routing.renormalize = false; }),
       .cause = cause::router_weights,
       .format = "mxfp4"},
      {.name = "gate-up-swapped",
       .description = "[gate; up] is taken for [up; gate]",
       .mix = misreads<Moe>([](Moe& call) { call.up_first = !call.up_first; }),
       .cause = cause::gate_up_order},
      {.name = "gate-up-one-scale",
       .description = "Gate and up share the larger global scale",
       .mix = misreads<Moe>([](Moe& call) {
         std::ranges::for_each(call.experts,
                               [](Expert& expert) { take_the_largest(expert.gate_up.global); });
       }),
       .cause = cause::global_scale_mixed_up},
      {.name = "expert-scale-offset",
       .description = "Experts' scales are found by their unpadded size",
       .mix = misreads<Moe>(offset_experts_without_padding),
       .cause = cause::expert_offset},
      {.name = "clamp-dropped",
       .description = "The SwiGLU's limit is ignored",
       .mix = misreads<Moe>([](Moe& call) { call.swiglu.limit *= 1e6; }),
       .cause = cause::activation,
       .format = "mxfp4",
       .emulation = "backward"},
      {.name = "gelu-for-silu",
       .description = "The activation is close to GELU",
       .mix = misreads<Moe>([](Moe& call) { call.swiglu.alpha = 1.702; }),
       .cause = cause::activation},
      {.name = "expert-subnormal-scales",
       .description = "Experts' subnormal scales are decoded as normal ones",
       .mix = misreads<Moe>(decode_subnormals_as_normal),
       .cause = cause::subnormals},
      {.name = "shared-expert-dropped",
       .description = "The shared expert is left out",
       .mix = misreads<Moe>([](Moe& call) { call.shared.reset(); }),
       .cause = cause::shared_expert,
       .format = "fp8"},
  };
}

}  // namespace quantgate
