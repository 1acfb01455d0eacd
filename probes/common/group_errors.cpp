#include "probes/common/group_errors.hpp"

#include <algorithm>
#include <cmath>

#include "reference/squared_error.hpp"

namespace quantgate {

std::vector<GroupError> group_errors(const BlockFormat& format, std::span<const float> input,
                                     const Quantized& stored) {
  const std::vector<float> decoded = dequantize(stored);
  const size_t size = format.group_size;
  std::vector<GroupError> errors;
  for (size_t i = 0; i < input.size() / size; ++i) {
    const auto group = input.subspan(i * size, size);
    const Tolerance tolerance = tolerance_for(format, group);
    errors.push_back(
        {squared_error(std::span(decoded).subspan(i * size, size), group), tolerance.squared_error,
         squared_norm(group),
         std::count(tolerance.scales.begin(), tolerance.scales.end(), stored.scales[i]) > 0});
  }
  return errors;
}

RelativeError relative_error(std::span<const GroupError> groups) {
  double error = 0;
  double bound = 0;
  double norm = 0;
  for (const GroupError& group : groups) {
    error += group.error;
    bound += group.bound;
    norm += group.norm;
  }
  return {std::sqrt(error / norm), std::sqrt(bound / norm)};
}

}  // namespace quantgate
