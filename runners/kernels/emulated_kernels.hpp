#pragma once

#include <span>
#include <vector>

#include "reference/attention.hpp"
#include "reference/gemm.hpp"
#include "reference/moe.hpp"

// Kernels written as GPU kernels are, in FP32 with BF16 output, and apart from the reference's
// arithmetic. They show that the probes pass what is correct, and they carry planted faults.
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

std::vector<uint8_t> emulate(const PagedWrite& call, const Arithmetic& arithmetic);
void emulate(const PagedAttention& call, const Arithmetic& arithmetic, std::span<float> output);
void emulate(const Gemm& call, const Arithmetic& arithmetic, std::span<float> output);
void emulate(const Moe& call, const Arithmetic& arithmetic, std::span<float> output);

}  // namespace quantgate
