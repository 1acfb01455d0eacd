#pragma once

#include "core/reproduction.hpp"
#include "suites/audit.hpp"

namespace quantgate {

// Sends the request that showed a check's fault again, ever shorter. None if the check names none.
std::optional<Reproduction> shrink_request(const Audit& audit, const RunRecord& record,
                                           const CheckRow& check, ShrinkDeadline deadline);

}  // namespace quantgate
