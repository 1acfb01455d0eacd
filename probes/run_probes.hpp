#pragma once

#include <string>

#include "probes/probes.hpp"

namespace quantgate {

// For a kernel's own tests: runs the checks whose ids match, as `quantgate probe --only GLOB` does,
// and writes no file. Throws UsageError if none matches, and RunError if the backend cannot go on.
RunRecord run_probes(KernelBackend& backend, const std::string& glob = "*", int64_t seed = 1,
                     Depth depth = Depth::standard);

}  // namespace quantgate
