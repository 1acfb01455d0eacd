#pragma once

#include <span>
#include <vector>

#include "reference/attention.hpp"
#include "reference/delta_rule.hpp"
#include "reference/gemm.hpp"
#include "reference/latent_attention.hpp"
#include "reference/moe.hpp"
#include "runners/kernels/emulated/arithmetic.hpp"

// Kernels written as GPU kernels are, in FP32 with BF16 output. They take the reference's layouts
// and routing, but none of its sums. They show that the probes pass what is correct, and they carry
// planted faults.
namespace quantgate {

Quantized quantize_rows(const BlockFormat& format, std::span<const float> rows, size_t columns,
                        const GlobalScales& global, const Arithmetic& arithmetic);

std::vector<uint8_t> emulate(const PagedWrite& call, const Arithmetic& arithmetic);
void emulate(const PagedAttention& call, const Arithmetic& arithmetic, std::span<float> output);
void emulate(const Gemm& call, const Arithmetic& arithmetic, std::span<float> output);
void emulate(const Moe& call, const Arithmetic& arithmetic, std::span<float> output);
void emulate(const GroupedGemm& call, const Arithmetic& arithmetic, std::span<float> output);
void emulate(const LatentAttention& call, const Arithmetic& arithmetic, std::span<float> output);
void emulate(const DeltaRule& call, const Arithmetic& arithmetic, std::span<float> output);

}  // namespace quantgate
