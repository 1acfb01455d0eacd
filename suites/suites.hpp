#pragma once

#include <vector>

#include "core/check.hpp"
#include "suites/audit.hpp"

namespace quantgate {

using Suite = CheckOn<Audit>;

// Every check of `quantgate audit`, in running order. Whatever it asks, each also fails when its
// replies loop or the server dies under it.
std::vector<Suite> all_suites();

// Each suite has a file of its own, and keeps its observations under its check's id.
Suite termination_suite();
Suite greedy_determinism_suite();
Suite seeded_determinism_suite();
Suite needle_suite();

}  // namespace quantgate
