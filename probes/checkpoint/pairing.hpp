#pragma once

#include "runners/checkpoint/projections.hpp"

namespace quantgate {

// A matrix of the checkpoint, and the one that it was made from.
struct ProjectionPair {
  Projection ours;
  Projection original;
  bool is_unfused = false;
};

// Matches two models' weights across stacking, fusing and renaming.
struct WeightPairing {
  WeightPairing(const StoredModel& model, const StoredModel& original);

  std::vector<ProjectionPair> pairs;  // by our weight, and with no names, to save memory
  SomeNames left_out;                 // ours, that cannot be read or have no original
  SomeNames misshapen;
  SomeNames lost;     // the original's, of the language model itself
  SomeNames dropped;  // the original's, of a tower or a draft head
};

// As the checkpoint has it, with the expert or part where it is stacked or fused.
std::string name_of(const Weight& weight, const ProjectionPair& pair);

}  // namespace quantgate
