#pragma once

#include <optional>
#include <span>
#include <vector>

#include "reference/block_format.hpp"

namespace quantgate {

// Both start from the same FP32 operands, dequantized.
enum class Precision {
  float64,   // the truth
  bfloat16,  // a correct kernel: what goes into a product, and the result, is BF16; sums are wide
};

inline double rounded(double x, Precision precision) {
  return precision == Precision::bfloat16 ? round_to_bf16(static_cast<float>(x)) : x;
}
std::vector<float> rounded(std::vector<float> values, Precision precision);

// How a kernel quantizes its activations, or its queries, before it uses them.
struct ActivationFormat {
  std::optional<BlockFormat> block;  // none: it does not. A group size of 0 is the whole row.

  // The rows after a round trip through the format. `global_scale` multiplies when decoding. With a
  // `lean`, each rounding goes as it would for a value that much larger, relatively.
  std::vector<float> apply(std::span<const float> rows, size_t columns, float global_scale = 1,
                           float lean = 0) const;
};

}  // namespace quantgate
