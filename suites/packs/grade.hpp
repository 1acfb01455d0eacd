#pragma once

#include <array>
#include <string>

#include "suites/common/check_results.hpp"

namespace quantgate {

enum class Miss { none, wrong_answer, malformed, out_of_budget, loop, infrastructure };

inline constexpr std::array all_misses = {Miss::wrong_answer, Miss::malformed, Miss::out_of_budget,
                                          Miss::loop, Miss::infrastructure};

std::string name_of(Miss miss);

struct Grade {
  Miss miss = Miss::none;
  std::string detail;
  std::string benchlocal_mode;  // its own word for the result, where its rules graded

  bool passed() const { return miss == Miss::none; }
};

// A pure function of the stored exchange, by the grader that its `expected` names. Throws
// DataError.
Grade grade(const Exchange& exchange);

int64_t grader_revision(const std::string& grader);  // throws DataError

}  // namespace quantgate
