#pragma once

#include "probes/common/comparison.hpp"

namespace quantgate {

// What a kernel of the gated delta rule, or its caller, may get wrong.
Leads<DeltaRule> delta_mistakes();

}  // namespace quantgate
