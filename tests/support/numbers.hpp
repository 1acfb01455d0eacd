#pragma once

#include <functional>
#include <vector>

#include "core/json.hpp"

namespace quantgate::test {

// From the golden tables' hexadecimal bits, and from plain numbers.
float golden_float(const Json& bits);
std::vector<float> golden_floats(const Json& list);
std::vector<float> floats_of(const Json& list);

std::vector<float> gaussian(size_t count, uint64_t seed = 1);

// NaN if either holds one.
double largest_difference(const std::vector<double>& a, const std::vector<double>& b);
double relative_difference(const std::vector<double>& a, const std::vector<double>& b);

// Runs `test` with the SIMD code held to each target that this processor has, in turn.
void on_every_simd_target(const std::function<void()>& test);

}  // namespace quantgate::test
