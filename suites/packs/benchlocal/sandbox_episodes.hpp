#pragma once

#include "runners/sandbox/verifier.hpp"
#include "suites/packs/benchlocal/pack_file.hpp"
#include "suites/packs/episode.hpp"

namespace quantgate::benchlocal {

// A scenario of one of the Docker packs. The verifier and the phrasing must outlive the episode.
// Throws CheckError.
Episode sandbox_episode(Verifier& verifier, const Phrasing& phrasing, const PackFile& pack,
                        const FileScenario& scenario, ChatRequest request);

}  // namespace quantgate::benchlocal
