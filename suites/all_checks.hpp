#pragma once

#include <vector>

#include "core/check.hpp"
#include "suites/audit.hpp"

namespace quantgate {

using RunnableCheck = CheckOn<Audit>;

// Every check of `quantgate audit`, in running order. Whatever it asks, each also fails when its
// replies break down, or the server dies or restarts under it.
std::vector<RunnableCheck> audit_checks(const PackOptions& packs = {});

// The ids that these options run, unless --only names others.
std::vector<std::string> usual_audit_checks(const Audit& audit);

// Of one of audit_checks(), by the audit's settings.
Cost cost_of_audit_check(const Audit& audit, size_t index);

// Tells the forecast what these of them will cost.
void expect_audit_checks(Audit& audit, const std::vector<size_t>& indices);

}  // namespace quantgate
