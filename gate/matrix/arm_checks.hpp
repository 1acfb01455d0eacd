#pragma once

#include <string>

#include "core/check.hpp"
#include "core/user_files.hpp"
#include "gate/matrix/gate_file.hpp"

// The rows of a gate's record: `step/NAME` and `arm/NAME`, each judged from the whole run that is
// stored under its id, and the table of all arms.
namespace quantgate {

inline constexpr const char* arms_table_id = "gate/arms";

inline std::string id_of(const Arm& arm) {
  return "arm/" + arm.name;
}

inline std::string id_of(const GateStep& step) {
  return "step/" + step.name;
}

Check gate_check(const std::string& id);

// A finished step or arm, as a gate's record holds it.
struct PartOfGate {
  std::string path;
  Json run;
  Digests made_from;
  bool awaits_controls = false;  // it ran before its controls had
};

Json stored_arm(const Arm& arm, const PartOfGate& part);
Json stored_step(const GateStep& step, const PartOfGate& part);

// What differs from when the stored one ran. Empty if nothing does.
std::string change_since(const Json& stored, const Arm& arm, const Digests& now);
std::string change_since(const Json& stored, const GateStep& step, const Digests& now);

// For an arm or a step that was not run, and for an attempt at an arm that brought no run.
Json stored_skip(const std::string& reason);
std::string attempt_key(const std::string& id, const Observations& observations);
Json stored_attempt(const Arm& arm, const std::string& error, const std::vector<std::string>& log);

}  // namespace quantgate
