#pragma once

#include <span>
#include <vector>

#include "reference/block_format.hpp"

// The FP32 scales that sit outside a format's groups: NVFP4's global scale, and all of FP8's.
namespace quantgate {

// What one such scale covers.
enum class GlobalScope {
  none,
  tensor,
  head,        // of a cache
  projection,  // each part of fused weights: q, k and v, or gate and up
  channel,     // each row of weights
  block_128x128,
  block_1x128,  // of dynamic FP8 activations
};

// Libraries store the same scale either way round.
enum class GlobalSense {
  multiplies,  // value = element * scale * global: ModelOpt, vLLM's caches, FP8
  divides,     // value = element * scale / global: compressed-tensors, fp4_quantize
};

// One scale for each tile of a row-major matrix. No values means 1 everywhere.
struct GlobalScales {
  std::vector<float> values;  // row-major by tile
  GlobalSense sense = GlobalSense::multiplies;
  size_t tile_rows = 0;  // 0 is all of them
  size_t tile_columns = 0;

  size_t tiles(size_t rows, size_t columns) const;
  size_t tile_of(size_t row, size_t column, size_t columns) const;

  // The stored value, turned so that it multiplies or divides when decoding.
  float multiplier(size_t tile) const;
  float divisor(size_t tile) const;

  // Stores decode multipliers in this tensor's sense.
  void set_multipliers(std::vector<float> multipliers);
};

// Sets each scale so that its tile's largest value just fits: amax / 448 for E4M3, and amax / 2688
// for NVFP4. A tile of zeros gets 1.
void fit(GlobalScales& global, const BlockFormat& format, std::span<const float> values,
         size_t columns);

// The result's own global_scale is 1. Tiles must hold whole groups.
Quantized quantize(const BlockFormat& format, std::span<const float> values, size_t columns,
                   const GlobalScales& global);
std::vector<float> dequantize(Quantized quantized, size_t columns, const GlobalScales& global);

}  // namespace quantgate
