#pragma once

#include "probes/checkpoint/pairing.hpp"

namespace quantgate {

struct WeightError {
  double rel_l2;
  double floor;  // what rounding the same weights to nearest loses; 0 if neither side is quantized

  // It is over twice its floor, but spread over the matrix and unrelated to the scales.
  bool is_noise = false;
  bool noise_is_declared = false;  // the config tells of GPTQ, which leaves such noise

  bool is_excused() const { return is_noise && noise_is_declared; }
  double bound() const;

  // Over 1 if it is over its bound, and infinite if it is NaN.
  double excess() const;
};

WeightError weight_error(const StoredModel& model, const StoredModel& original,
                         const ProjectionPair& pair);

}  // namespace quantgate
