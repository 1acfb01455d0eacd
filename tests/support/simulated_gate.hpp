#pragma once

#include <cstdint>

#include "core/verdict.hpp"

namespace quantgate::test {

// The product's judges on drawn figures: a gate of an FP8 control, an NVFP4 candidate and one with
// a lossless knob, each with drift, 150 scenarios, needles, loops, speed and acceptance. The NVFP4
// arm drifts `true_ratio` times what the law predicts. Costs are as skewed as a real server's.
Verdict simulate_gate(uint64_t seed, double true_ratio);

}  // namespace quantgate::test
