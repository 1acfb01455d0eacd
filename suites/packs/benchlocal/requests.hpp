#pragma once

#include "suites/audit.hpp"
#include "suites/packs/benchlocal/pack_file.hpp"

namespace quantgate::benchlocal {

// By --thinking, or else by the pack's header.
bool thinks(const Audit& audit, const PackFile& pack);

// What benchlocal would send, but streamed and with a seed.
ChatRequest request_for(const Audit& audit, const PackFile& pack, const FileScenario& scenario);

}  // namespace quantgate::benchlocal
