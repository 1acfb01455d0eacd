#pragma once

#include <span>

#include "reference/block_format.hpp"

namespace quantgate {

// A format that the reference can round to. core/dtypes.cpp has the engines' names for it.
struct Format {
  enum Use : unsigned { caches = 1, weights = 2, quantizers = 4, latents = 8, states = 16 };

  BlockFormat block;  // a backend declares its own conventions
  unsigned probed_in = 0;
  bool global_scales = false;
};

// In the order in which they are probed.
std::span<const Format> all_formats();

}  // namespace quantgate
