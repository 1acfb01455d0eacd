#pragma once

#include <string>
#include <vector>

#include "suites/audit_check.hpp"

namespace quantgate {

// The built-in packs, or the user's own in their place.
std::vector<SuiteRecipe> pack_suites(const PackOptions& options);

// Judges any pack that is not built in, from its record alone.
Check foreign_pack_check(const std::string& id);

}  // namespace quantgate
