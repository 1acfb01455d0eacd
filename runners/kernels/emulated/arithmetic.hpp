#pragma once

#include <span>
#include <vector>

#include "reference/precision.hpp"

// The steps that the emulated kernels share.
namespace quantgate {

enum class SumOrder {
  forward,
  backward,
  split,  // in parts that are merged; attention's go through BF16, as FlashInfer's do
};

// The defaults, and every choice but the last three, are correct.
struct Arithmetic {
  SumOrder order = SumOrder::forward;
  bool reciprocal = false;     // multiplies by reciprocals in place of dividing
  bool bf16_operands = false;  // dequantizes to BF16, and rounds the scaled query

  int accumulator_bits = 24;      // significant bits of a running sum
  bool subtracts_maximum = true;  // from the logits
  bool masks_by_zero = false;     // reads the whole last page, and weighs its tail by 0
};

// A running sum, rounded to the accumulator's bits.
float accumulated(float sum, const Arithmetic& arithmetic);

// Dequantized values, as they go into a product.
std::vector<float> operand(std::vector<float> values, const Arithmetic& arithmetic);

// Sixteen products at a time, as a tensor core takes them.
float sum_of_products(const float* a, const float* b, size_t size, const Arithmetic& arithmetic);

// Rounds one group into `elements`, and returns its scale. `global` multiplies when decoding, and
// `peak` is the element that an NVFP4 group's extreme maps to.
float quantize_group(const BlockFormat& format, std::span<const float> group, float global,
                     float peak, const Arithmetic& arithmetic, std::span<float> elements);

std::vector<float> quantize_activations(const ActivationFormat& activations,
                                        std::vector<float> rows, size_t columns, float global,
                                        const Arithmetic& arithmetic);

}  // namespace quantgate
