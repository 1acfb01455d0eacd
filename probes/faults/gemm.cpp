#include <bit>
#include <cmath>

#include "probes/faults/faults.hpp"
#include "runners/kernels/emulated/kernels.hpp"

namespace quantgate {
namespace {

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

}  // namespace

std::vector<PlantedFault> gemm_faults() {
  return {
      {.name = "tiles-as-row-major",
       .description = "Tiled scales are read row by row",
       .multiply = reads_scales_as(ScaleTiling::row_major),
       .cause = "scale-tiles"_cause},
      {.name = "tiles-as-8x4",
       .description = "128x4 scale tiles are read as 8x4",
       .multiply = reads_scales_as(ScaleTiling::tiles_8x4),
       .cause = "scale-tiles"_cause,
       .format = "mxfp8"},
      {.name = "gemm-scale-dropped",
       .description = "The weights' global scale is not applied",
       .multiply = with_global_scales(drop),
       .cause = "global-scale-dropped"_cause},
      {.name = "gemm-scale-inverted",
       .description = "The weights' global scale is inverted",
       .multiply = with_global_scales(invert),
       .cause = "global-scale-inverted"_cause,
       .emulation = "reciprocal"},
      {.name = "fused-largest-scale",
       .description = "Fused projections share their largest global scale",
       .multiply = with_global_scales(take_the_largest),
       .cause = "global-scale-mixed-up"_cause},
      {.name = "fused-stale-slots",
       .description = "That largest is taken over uninitialised slots",
       .multiply = with_global_scales(take_the_largest_of_stale_slots),
       .cause = "global-scale-misread"_cause},
      {.name = "bf16-scale-as-fp32",
       .description = "A BF16 global scale is read as FP32",
       .multiply = with_global_scales(read_bf16_as_fp32),
       .cause = "global-scale-misread"_cause},
      {.name = "fp32-scales-as-e8m0",
       .description = "FP32 block scales lose their mantissas",
       .multiply = with_global_scales(keep_the_exponent),
       .cause = "global-scale-misread"_cause,
       .format = "fp8-block"},
      {.name = "block-scales-transposed",
       .description = "128x128 block scales are read transposed",
       .multiply = misreads<Gemm>(transpose_tiles),
       .cause = "global-scale-mixed-up"_cause,
       .format = "fp8-block"},
      {.name = "small-scales-underflow",
       .description = "Repacking loses scales under 2^-4",
       .multiply = misreads<Gemm>(underflow_small_scales),
       .cause = "scale-codes"_cause,
       .emulation = "backward"},
      {.name = "tile-padding-read",
       .description = "The scale tiles' padding is multiplied in",
       .multiply = multiply_the_padding_too,
       .cause = "padding"_cause},
      {.name = "stale-workspace",
       .description = "A large batch's scales leak into the next",
       .multiply = spoils<Gemm>(LeaksItsWorkspace()),
       .cause = "stale-state"_cause},
      {.name = "gemm-accumulator",
       .description = "The GEMM sums in BF16",
       .multiply = [](KernelBackend&, const Gemm& call,
                      std::span<float> output) { emulate(call, {.accumulator_bits = 8}, output); },
       .cause = "accumulation"_cause,
       .format = "fp8"},
      {.name = "columns-unwritten",
       .description = "Outputs after the last whole 16 are not written",
       .multiply = skip_the_last_columns,
       .cause = "unwritten"_cause,
       .format = "fp8"},
  };
}

}  // namespace quantgate
