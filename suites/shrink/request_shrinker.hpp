#pragma once

#include "core/reproduction.hpp"
#include "suites/audit.hpp"

namespace quantgate {

// Finds what a check's fault needs, and the least that shows it. None if the check names no reply.
std::optional<Reproduction> shrink_request(Audit& audit, const RunRecord& record,
                                           const CheckRow& check, ShrinkDeadline deadline);

}  // namespace quantgate
