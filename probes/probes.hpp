#pragma once

#include <vector>

#include "core/check.hpp"
#include "runners/kernels/backend.hpp"

namespace quantgate {

using Probe = CheckOn<KernelBackend>;

// How much input the checks try. Their ids and their judges are the same at both depths.
enum class Depth { standard, full };

// Every check of `quantgate probe`, named OPERATION/FORMAT/PROBE, in running order.
std::vector<Probe> all_probes(Depth depth = Depth::standard);

}  // namespace quantgate
