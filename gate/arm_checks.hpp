#pragma once

#include <string>

#include "core/check.hpp"
#include "gate/gate_file.hpp"

// The rows of a gate's record: `step/NAME` and `arm/NAME`, each judged from the whole run that is
// stored under its id, and the table of all arms.
namespace quantgate {

inline constexpr const char* arms_table_id = "gate/arms";

Check gate_check(const std::string& id);

// `awaits_controls`: the arm ran before its controls had, so it cannot be decided yet.
Json stored_arm(const Arm& arm, const std::string& path, const Json& run, bool awaits_controls);
Json stored_step(const GateStep& step, const std::string& path, const Json& run);

// Whether what is stored came of the same definition.
bool is_current(const Json& stored, const Arm& arm);
bool is_current(const Json& stored, const GateStep& step);

// For an arm or a step that was not run, and for an attempt at an arm that brought no run.
Json stored_skip(const std::string& reason);
std::string attempt_key(const std::string& id, const Observations& observations);
Json stored_attempt(const Arm& arm, const std::string& error, const std::vector<std::string>& log);

}  // namespace quantgate
