#pragma once

#include <string>
#include <vector>

#include "core/record.hpp"

// Many checks at a glance. Each is empty when no check has what it shows.
namespace quantgate {

// Verdicts of the checks named OPERATION/FORMAT/PROBE: a row a probe, and a column a format.
std::string verdict_table(const std::vector<CheckRow>& checks);

// Each operation's rel-L2 from unquantized values, beside its format's floor.
std::string loss_table(const std::vector<CheckRow>& checks);

// A self-test: which probes caught each fault, and which named it.
std::string fault_table(const std::vector<CheckRow>& checks);

bool is_in_a_table(const CheckRow& check);

}  // namespace quantgate
