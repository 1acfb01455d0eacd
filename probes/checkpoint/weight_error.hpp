#pragma once

#include "probes/checkpoint/layers.hpp"

namespace quantgate {

struct WeightError {
  double rel_l2;
  double floor;  // the reference quantizer's, on the same weights
};

// `linear` is a matrix of FP4 or FP8 whose scales fit `tile`, and `original` has the same shape.
WeightError weight_error(const Checkpoint& quantized, const Linear& linear, Tile tile,
                         const Checkpoint& source, const StoredTensor& original);

}  // namespace quantgate
