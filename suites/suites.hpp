#pragma once

#include <vector>

#include "core/check.hpp"
#include "suites/audit.hpp"

namespace quantgate {

using Suite = CheckOn<Audit>;

// Every check of `quantgate audit`, in running order. Whatever it asks, each also fails when its
// replies break down, or the server dies or restarts under it.
std::vector<Suite> all_suites();

// The ids that these options run, unless --only names others.
std::vector<std::string> usual_suites(const Audit& audit);

// Tells the forecast what all_suites()[index] will cost. The audit must be connected.
void expect_suite(Audit& audit, size_t index);

}  // namespace quantgate
