#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "reference/block_format.hpp"

namespace quantgate {

inline constexpr std::string_view rounding_bound_source =
    "the worst correct rounding of the same input";

// One group of a written tensor, beside what a correct writer may do with it. Errors are squared.
struct GroupError {
  double error;
  double bound;
  double norm;
  bool scale_follows_rule;

  // A scale that departs from the rule and costs nothing, as a searching quantizer's, is no fault.
  // The slack covers the order of summation; and such a quantizer compares its losses in FP32.
  bool over_bound() const {
    return !(error <= bound * (1 + (scale_follows_rule ? 0x1p-40 : 0x1p-18)));
  }
};

std::vector<GroupError> group_errors(const BlockFormat& format, std::span<const float> input,
                                     const Quantized& stored);

// Of several groups together.
struct RelativeError {
  double value;
  double bound;
};
RelativeError relative_error(std::span<const GroupError> groups);

}  // namespace quantgate
