#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/check.hpp"
#include "gate/drift/evidence.hpp"

namespace quantgate {

// The row that the replay is made for. The other rows of drift judge the same observations.
inline constexpr const char* cost_id = "drift/cost";

std::vector<Check> drift_checks();

// By id.
std::map<std::string, Judgement> judge_drift(const drift::DriftEvidence& evidence);

// Of a comparison's rows of drift; `skipped` if it has none. It is `measured` where the signs are
// clear and there was no control to judge the cost by.
Verdict worst_of_drift(const Observations& observations);

}  // namespace quantgate
