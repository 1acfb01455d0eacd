#pragma once

#include <cstdint>
#include <span>

#include "core/parallel.hpp"
#include "reference/block_format.hpp"

// NVFP4 at the speed of memory, which quantize() uses wherever it can. The results equal those of
// the plain loops, in the bytes that checkpoints hold: two codes a byte with the even element in
// the low nibble, and one E4M3 byte for each 16 values. `global_scale` divides, as it does there.
//
// Both throw std::invalid_argument if the sizes disagree.
namespace quantgate {

// Whether it is NVFP4 with conventions that the SIMD code has. Rare ones take the plain loops.
bool has_simd_quantizer(const BlockFormat& format);

// `format` gives the conventions of an NVFP4 quantizer. `values` must be finite.
void quantize_nvfp4(const BlockFormat& format, std::span<const float> values, float global_scale,
                    std::span<uint8_t> codes, std::span<uint8_t> scales,
                    size_t threads = available_threads());

void dequantize_nvfp4(std::span<const uint8_t> codes, std::span<const uint8_t> scales,
                      float global_scale, std::span<float> values,
                      size_t threads = available_threads());

}  // namespace quantgate
