#pragma once

#include "probes/common/trials.hpp"
#include "reference/routing.hpp"

namespace quantgate {

Json routing_to_json(const Routing& routing);

// Each case holds its "routing", "experts" and "logits", the kernel's "table" of each expert's
// output for each token, and the "units": what a correct kernel may give at a weight of 1.
Judgement judge_routing(const Cases& cases);

}  // namespace quantgate
