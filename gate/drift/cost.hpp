#pragma once

#include <vector>

#include "core/record.hpp"
#include "gate/drift/evidence.hpp"

namespace quantgate::drift {

// In the evidence's details: all is within its bound, and that bound has room for a mild fault.
inline constexpr const char* too_coarse = "too_coarse_to_pass";

// Holds the candidate's drift to what its change should cost. `signs` may name the mechanism.
Judgement judge_cost(const DriftEvidence& evidence, const std::vector<Judgement>& signs);

// Where the baseline too was teacher-forced on a reference's tokens: which of the two is closer to
// them.
Judgement judge_closeness(const DriftEvidence& evidence);

}  // namespace quantgate::drift
