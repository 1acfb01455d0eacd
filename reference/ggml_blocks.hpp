#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "reference/encoding.hpp"

// ggml's byte layout. A block holds its groups' scales, then their elements:
//
//   nvfp4   4 E4M3 scales, 4 x 8 bytes     mxfp4   1 E8M0 scale, 16 bytes
//   q8_0    1 FP16 scale, 32 bytes         q4_0    1 FP16 scale, 16 bytes, offset by 8
//
// Low nibbles hold the first half of a group and high nibbles the second. There is no global scale.
namespace quantgate {

Encoding ggml_encoding(const BlockFormat& format);

size_t ggml_block_values(const BlockFormat& format);
size_t ggml_block_bytes(const BlockFormat& format);
GroupPlace ggml_place(const Encoding& encoding, size_t group);

std::vector<uint8_t> pack_ggml(const BlockFormat& format, const Quantized& quantized);

// Throws DataError unless the bytes are whole blocks.
Quantized unpack_ggml(const BlockFormat& format, std::span<const uint8_t> bytes);

}  // namespace quantgate
