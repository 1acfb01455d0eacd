#pragma once

#include <optional>
#include <string>

#include "core/check.hpp"

namespace quantgate {

// The audit's judge for this id, a user's pack included. None for drift, and for other ids.
std::optional<Check> audit_check(const std::string& id);

// The same check in a comparison: the candidate's own verdict, weighed against the baseline's.
Check paired_check(const Check& own);

}  // namespace quantgate
