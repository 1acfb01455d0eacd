#pragma once

#include "suites/packs/grade.hpp"

// Each gets a reply that ended by itself. docs/packs.md says what each accepts.
namespace quantgate {

Grade grade_number(const Exchange& exchange);
Grade grade_rules(const Exchange& exchange);
Grade grade_data(const Exchange& exchange);
Grade grade_calls(const Exchange& exchange);

// These read the exchange's outcome.
Grade grade_state(const Exchange& exchange);
Grade grade_functions(const Exchange& exchange);
Grade grade_shell(const Exchange& exchange);

}  // namespace quantgate
