#pragma once

#include "suites/common/audit_client.hpp"

namespace quantgate::reference_model {

// Has the server write that round's answers, unless they are stored. Throws CheckError if it has
// no plain completions.
void record_round(AuditClient& client, size_t round);

Cost cost_of_first_round(const Audit& audit);

}  // namespace quantgate::reference_model
