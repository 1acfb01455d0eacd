#pragma once

#include "commands/commands.hpp"
#include "gate/matrix/gate_file.hpp"

// The options of the command that each step and arm of a gate runs. Paths start at its folder.
namespace quantgate {

// Sets them, from all that the file says. Throws UsageError.
void resolve_options(GateFile& gate, const FlagParser& parse);

// Those of the same comparison, of a run that the arm has already.
Options for_a_saved_run(Options options, const RunRecord& saved);

// Those of an audit that asks the same of a server.
Options as_an_audit(Options options);

// Refuses what any of the commands would, so that nothing is found after an hour. With
// `starts_servers` it needs their variables and files too.
void validate(const GateFile& gate, bool starts_servers);

}  // namespace quantgate
