#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "core/verdict.hpp"

namespace quantgate::test {

// The product's judges on drawn figures: a gate of an NVFP4 candidate and one with a lossless knob,
// each with drift, 150 scenarios, needles, loops, speed and acceptance. The first drifts
// `true_ratio` times what its NVFP4 control does. Costs are as skewed as a real server's.
Verdict simulate_gate(uint64_t seed, double true_ratio);

// The paired tests by name, each on a drawn size, rate of flips and count of repeats. The candidate
// is as good as the baseline, and as slow as the margins allow.
std::map<std::string, Verdict> simulate_outcomes(uint64_t seed);

}  // namespace quantgate::test
