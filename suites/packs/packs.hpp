#pragma once

#include <string>
#include <vector>

#include "suites/audit_check.hpp"

namespace quantgate {

std::vector<AuditCheck> own_pack_checks(const PackOptions& options);

// Judges any pack that is not built in, from its record alone.
Check foreign_pack_check(const std::string& id);

}  // namespace quantgate
