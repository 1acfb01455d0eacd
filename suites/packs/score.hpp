#pragma once

#include "core/record.hpp"
#include "suites/common/check_results.hpp"

namespace quantgate {

// Grades every stored scenario of a pack. Only a whole pack has a score.
Judgement judge_pack(const CheckResults& results);

// Whether a scenario is set apart. One repeat takes the others with it, so that every scenario in a
// score has the same weight.
bool is_too_long(const CheckResults& results, const std::string& id, size_t repeats);

}  // namespace quantgate
