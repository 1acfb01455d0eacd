#pragma once

#include "core/options.hpp"
#include "suites/audit.hpp"

// The flags of `quantgate audit` that are about packs.
namespace quantgate {

// Reads the user's packs. Throws UsageError.
PackOptions pack_options(const Options& options);

// No other kind of check will run.
bool only_packs_run(const Options& options);

}  // namespace quantgate
