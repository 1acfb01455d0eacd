#pragma once

#include "suites/audit_check.hpp"

namespace quantgate {

// Where replies broke down, a check tells of the worst and of nothing else. This adds the causes of
// what else is wrong, so that a user who expects that one still hears of the others.
Judgement with_further_faults(Judgement judgement, const AuditCheck& check,
                              const CheckResults& results);

}  // namespace quantgate
