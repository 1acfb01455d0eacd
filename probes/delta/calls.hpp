#pragma once

#include "probes/common/trials.hpp"

// Making calls of the gated delta rule.
namespace quantgate {

inline DeltaChunk new_sequence(size_t slot, size_t tokens) {
  return {slot, tokens, tokens, false, false};
}

// One case, on ordinary data.
void compare_steps(Trials& trials, const std::string& name, const std::vector<DeltaStep>& steps,
                   const DeltaShape& shape = {2, 4, 64, 64});

}  // namespace quantgate
