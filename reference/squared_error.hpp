#pragma once

#include <span>

// Sums are in FP64. A NaN in gives a NaN out, so compare with `!(error <= bound)`.
namespace quantgate {

double dot(std::span<const float> a, std::span<const float> b);
double squared_norm(std::span<const float> values);
double squared_error(std::span<const float> actual, std::span<const float> expected);

// |actual - expected| / |expected|
double rel_l2(std::span<const float> actual, std::span<const float> expected);

}  // namespace quantgate
