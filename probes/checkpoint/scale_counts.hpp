#pragma once

#include <cmath>

#include "runners/checkpoint/plane.hpp"

namespace quantgate {

// What one tensor of scales holds.
struct ScaleCounts {
  size_t all = 0;
  size_t not_finite = 0;
  size_t negative = 0;
  size_t zero = 0;
  size_t not_power_of_two = 0;
  size_t at_448 = 0;  // E4M3's two largest values
  size_t at_416 = 0;
  double least = INFINITY;  // of those above zero
  double most = 0;
  double not_a_power = 0;  // one of them

  void add(double scale, size_t times);
};

// Reads every one. With no coding, the tensor holds no numbers and nothing is counted.
ScaleCounts count_scales(const Checkpoint& checkpoint, const StoredTensor& tensor,
                         std::optional<Coding> coding);

}  // namespace quantgate
