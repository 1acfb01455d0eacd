#pragma once

#include <vector>

#include "probes/probes.hpp"

namespace quantgate {

// One check for each planted fault, named self-test/FAULT. Each plants its fault in an emulated
// kernel and runs that kernel's probes on it, and on its healthy twin. The backend that it is given
// is not used.
std::vector<Probe> self_test(Depth depth = Depth::standard);

}  // namespace quantgate
