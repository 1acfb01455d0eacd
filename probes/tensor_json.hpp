#pragma once

#include <span>
#include <vector>

#include "core/json.hpp"
#include "reference/block_format.hpp"

// How observations hold tensors and formats. Readers throw DataError.
namespace quantgate {

// The hexadecimal of the little-endian bytes, which keeps NaN and every bit.
Json floats_to_json(std::span<const float> values);
std::vector<float> floats_from_json(const Json& json);

// The conventions alone: a format that is read back has no name.
Json format_to_json(const BlockFormat& format);
BlockFormat format_from_json(const Json& json);

}  // namespace quantgate
