#pragma once

#include "runners/checkpoint/weight_layout.hpp"

namespace quantgate {

// Given a quantized weight's elements, finds how its other parts cover them, or why they cannot.
void fit_scales(const ModelConfig& config, const StoredWeight& weight, const ModulePlace& place,
                const Scheme* scheme, WeightLayout& layout);

// The shape that a weight's scales would have under that tile.
TensorShape scale_shape(const WeightLayout& layout, Tile tile);

}  // namespace quantgate
