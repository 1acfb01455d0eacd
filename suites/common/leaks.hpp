#pragma once

#include <optional>
#include <vector>

#include "core/record.hpp"
#include "suites/common/check_results.hpp"

namespace quantgate {

// A judgement, if any of `replies` holds a code that only the prompt of one of `owners` had.
// `setting` completes "a reply holds another request's code". It fails where the chance that
// made-up numbers explain it is under `level`.
std::optional<Judgement> judge_leaks(const std::vector<Exchange>& replies,
                                     const std::vector<Exchange>& owners, std::string_view setting,
                                     double level);

}  // namespace quantgate
