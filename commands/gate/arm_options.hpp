#pragma once

#include <string>

#include "core/record.hpp"
#include "core/user_files.hpp"
#include "gate/matrix/gate_file.hpp"

// The command that a user would type for each step and arm of a gate. Paths start at its folder.
namespace quantgate {

struct NestedCommand {
  std::string name;
  Options options;

  // Writes its record to `path`, and prints none of it. Throws UsageError.
  void run(const std::string& path, const Digests& made_from) const;
};

// These throw UsageError.
NestedCommand command_of(const GateStep& step);

// For the arm's server, and with no URL, baseline or control yet.
NestedCommand command_of(const GateFile& gate, const Arm& arm);

// The same comparison, of a run that the arm has already.
NestedCommand for_a_saved_run(NestedCommand command, const RunRecord& saved);

// The flags of an audit that asks the same of a server.
Options as_an_audit(const NestedCommand& command);

// Refuses what any of the commands would, so that nothing is found after an hour. With
// `starts_servers` it needs their variables and files too.
void validate(const GateFile& gate, bool starts_servers);

}  // namespace quantgate
