#pragma once

#include <string>

#include "core/record.hpp"
#include "core/user_files.hpp"
#include "gate/matrix/gate_file.hpp"

// What a step's or an arm's record was made from. Commands and environments may hold keys, so a
// record has only digests of them. Paths start at the gate's folder.
namespace quantgate {

// These cover its definition, the files that its flags name, and the scripts, settings files and
// variables that its commands name.
Digests provenance_of(const GateStep& step);
Digests provenance_of(const Arm& arm);

// A verdict also depends on these, which `--judge` is free to change.
Digests with_bounds(Digests digests, const Options& options);

// And a comparison on this very run of the baseline.
Digests with_baseline(Digests digests, const RunRecord& baseline);

// Why the record cannot stand for what these describe. Empty if it can.
std::string why_foreign(const RunRecord& record, const Digests& now);

}  // namespace quantgate
