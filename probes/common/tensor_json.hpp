#pragma once

#include <span>
#include <vector>

#include "core/json.hpp"
#include "reference/format_json.hpp"

// How observations hold tensors. Readers throw DataError.
namespace quantgate {

// The hexadecimal of the little-endian bytes, which keeps NaN and every bit.
Json floats_to_json(std::span<const float> values);
std::vector<float> floats_from_json(const Json& json);

}  // namespace quantgate
