#pragma once

#include "runners/checkpoint/stored_model.hpp"

namespace quantgate {

// The squared error that rounding whole rows to nearest leaves, in a quantized weight's format.
// `largest` is the magnitude that a scale for the whole matrix would cover.
double rounding_error(const StoredModel& model, const Weight& weight, std::vector<float> rows,
                      float largest);

}  // namespace quantgate
