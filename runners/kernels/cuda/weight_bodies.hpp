#pragma once

#include "runners/kernels/cuda/codes.hpp"

// What goes around a GEMM: quantizing its activations, and the steps of an MoE.
namespace quantgate::cuda {

enum class Scaling {
  none,       // BF16
  scalar,     // FP8, one given scale
  vector,     // FP8, a scale for each row
  block_128,  // FP8, a scale for each 128 activations and each 128x128 weights
  mxfp8,
  nvfp4,
};

// cuBLASLt's 128x4 tiles.
QUANTGATE_ANYWHERE size_t tiled_index(size_t row, size_t column, size_t columns) {
  const size_t tile = row / 128 * ((columns + 3) / 4) + column / 4;
  return 512 * tile + row % 32 * 16 + row % 128 / 32 * 4 + column % 4;
}

// A thread for each group of values that share a scale.
struct QuantizeGroup {
  const Bf16* x;
  uint8_t* elements;
  void* scales;
  Scaling scaling;
  size_t group_values;
  size_t groups_in_row;
  size_t padded_rows;
  float global;

  QUANTGATE_ANYWHERE void operator()(size_t thread) const {
    const size_t row = thread / groups_in_row;
    const size_t group = thread % groups_in_row;
    const Bf16* values = x + thread * group_values;
    auto* tiles = static_cast<uint8_t*>(scales);
    if (scaling == Scaling::nvfp4) {
      tiles[tiled_index(row, group, groups_in_row)] =
          store_nvfp4(values, global, elements + thread * group_values / 2);
      return;
    }
    float scale = scaling == Scaling::scalar ? global : largest_of(values, group_values) / 448;
    if (scaling == Scaling::mxfp8) {
      const uint8_t byte = __nv_cvt_float_to_e8m0(scale, __NV_SATFINITE, cudaRoundPosInf);
      tiles[tiled_index(row, group, groups_in_row)] = byte;
      scale = from_e8m0(byte);
    } else {
      // cuBLASLt takes the rows of one group together: the transpose of the usual array.
      static_cast<float*>(scales)[group * padded_rows + row] = scale;
    }
    store_elements(values, group_values, scale, Code::e4m3, elements + thread * group_values);
  }
};

// From here on, a thread for each value that comes out.
struct GatherRows {
  const Bf16* x;
  const int32_t* tokens;
  Bf16* gathered;
  size_t columns;

  QUANTGATE_ANYWHERE void operator()(size_t thread) const {
    gathered[thread] = x[tokens[thread / columns] * columns + thread % columns];
  }
};

struct ApplySwiGlu {
  const Bf16* gate_up;
  Bf16* activated;
  size_t inner;
  float alpha;
  float beta;
  float limit;

  QUANTGATE_ANYWHERE void operator()(size_t thread) const {
    const Bf16* pair = gate_up + thread / inner * 2 * inner + thread % inner;
    const float gate = fminf(__bfloat162float(pair[0]), limit);
    const float up = fmaxf(fminf(__bfloat162float(pair[inner]), limit), -limit);
    activated[thread] = __float2bfloat16(gate / (1 + expf(-alpha * gate)) * (up + beta));
  }
};

// An expert has each token once, so no two threads meet.
struct AddExpert {
  const Bf16* expert_output;
  const int32_t* tokens;
  const float* weights;
  float* sums;
  size_t columns;

  QUANTGATE_ANYWHERE void operator()(size_t thread) const {
    const size_t row = thread / columns;
    sums[tokens[row] * columns + thread % columns] +=
        weights[row] * __bfloat162float(expert_output[thread]);
  }
};

struct RoundToBf16 {
  const float* sums;
  Bf16* out;

  QUANTGATE_ANYWHERE void operator()(size_t thread) const {
    out[thread] = __float2bfloat16(sums[thread]);
  }
};

}  // namespace quantgate::cuda
