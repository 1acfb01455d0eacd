#pragma once

#include "runners/checkpoint/stored_model.hpp"

namespace quantgate {

// Whether a quantized weight has the kind of elements and scales that the scheme gives it.
bool has_format_of(const WeightLayout& layout, const Scheme& scheme);

}  // namespace quantgate
