#pragma once

#include "core/record.hpp"
#include "gate/drift/evidence.hpp"

namespace quantgate::drift {

// The metrics of `judged`; and the table by length, the warnings and the reach of all that the
// candidate did. It has no verdict and no summary yet.
Judgement describe(const DriftEvidence& evidence, const Readings& judged);

// Adds the same figures for each slot of a page.
void tabulate_by_slot(Judgement& judgement, const Readings& readings, int64_t page);

// The text at the few positions where the candidate's choice costs the most.
std::vector<std::string> forks_in(const Readings& readings);

}  // namespace quantgate::drift
