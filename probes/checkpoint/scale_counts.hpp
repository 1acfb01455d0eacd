#pragma once

#include <cmath>
#include <functional>

#include "probes/checkpoint/layers.hpp"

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

struct CountedScales {
  const std::string& name;
  const ScaleName& scale;
  const Linear& linear;
  const StoredTensor& tensor;  // with its true type
  ScaleCounts counts;
};

class Survey;

// Reads each tensor of scales that is `wanted`, and shows the progress.
void count_scales(const Checkpoint& checkpoint, const Survey& survey,
                  bool (*wanted)(const ScaleName&, const StoredTensor&),
                  const std::function<void(const CountedScales&)>& visit);

// How many values are read at a time.
inline constexpr size_t values_at_once = size_t{1} << 20;

}  // namespace quantgate
