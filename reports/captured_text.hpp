#pragma once

#include "reports/bug_report.hpp"

namespace quantgate {

// The same failure, with nothing of the requests that the user captured or of the replies to them.
Failure without_captured_text(Failure failure);

}  // namespace quantgate
