#pragma once

#include "suites/packs/grade.hpp"

namespace quantgate::benchlocal {

// The `verifier` type of a scenario that a sandbox grades.
inline constexpr std::string_view sandbox_module = "_stub";

// Throws DataError, with the cause, unless every assert can be applied.
void check_verifier(const Json& scenario);

// For Exchange::expected: the parts of a scenario that its grader reads.
Json expected_of(const Json& scenario);

// By benchlocal's rules, which grade reasoning when there is no answer.
Grade grade_reply(const Exchange& exchange);

// The exchange's outcome is a verdict that benchlocal, or its sandbox, gave.
Json expected_verdict();
Grade grade_verdict(const Exchange& exchange);

bool accepts_junk(const Json& scenario);

}  // namespace quantgate::benchlocal
