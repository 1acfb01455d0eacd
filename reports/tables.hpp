#pragma once

#include <string>
#include <vector>

#include "core/record.hpp"
#include "reports/table.hpp"

// Many checks at a glance. Each is empty when no check has what it shows.
namespace quantgate {

// Verdicts of the checks named OPERATION/FORMAT/PROBE: a row a probe, and a column a format.
Table verdict_table(const std::vector<CheckRow>& checks, std::string_view note = "");

// Each operation's rel-L2 from unquantized values, beside its format's floor.
Table loss_table(const std::vector<CheckRow>& checks);

// A self-test: which probes caught each fault, and which named it.
std::string fault_table(const std::vector<CheckRow>& checks);

// Each pack's score with its interval, and how the rest failed. Only whole packs add up to a total.
Table score_table(const std::vector<CheckRow>& checks);

// What each of a gate's arms costs and gains, and the knobs that its failures follow.
Table arms_table(const RunRecord& record);

// Whether the checks are a probe's, and too many to list.
bool is_shown_in_tables(const RunRecord& record);

bool has_scenarios(const CheckRow& check);

}  // namespace quantgate
