#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runners/kernels/backend.hpp"

namespace quantgate {

// A fault added to what a real writer stored, to show that the probes catch it. Judges read only
// observations, so they cannot know that it was planted.
struct PlantedFault {
  std::string name;
  std::string description;
  void (*damage)(Quantized& cache, const ScaleGrid& grid);
};

const std::vector<PlantedFault>& planted_faults();

std::unique_ptr<KernelBackend> plant(const PlantedFault& fault,
                                     std::unique_ptr<KernelBackend> backend);

}  // namespace quantgate
