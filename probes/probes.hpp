#pragma once

#include <vector>

#include "core/check.hpp"
#include "runners/kernels/backend.hpp"

namespace quantgate {

using Probe = CheckOn<KernelBackend>;

// Every check of `quantgate probe`, in running order.
std::vector<Probe> all_probes();

// Each has a file of its own. They assume that the backend writes the format.
Probe rel_l2_probe(const BlockFormat& format);
Probe scale_map_probe(const BlockFormat& format);
Probe scale_sweep_probe(const BlockFormat& format);

}  // namespace quantgate
