#pragma once

#include <functional>

#include "probes/probes.hpp"

// A kernel may keep state, so a check can fail only because of the calls before it. Its rerun line
// would then pass, and so would the replay of a crash.
namespace quantgate {

// Closes the backend, and gives a new one.
using Reopen = std::function<KernelBackend&()>;

// For a probe that has just been observed. If it failed, this tries it again on a new backend, and
// records whether it fails there too. That costs a restart, so it stops once two failures have.
void try_failure_alone(const Probe& probe, bool ran_first, Recorder& recorder,
                       const Reopen& reopen);

// Has the probe's judge take that into account.
Probe told_of_failure_alone(Probe probe);

}  // namespace quantgate
