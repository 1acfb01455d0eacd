#pragma once

#include <functional>

#include "suites/common/audit_client.hpp"

// The halves of the drift checks that need a server.
namespace quantgate::drift {

// Stores the server's answers as an anchor, or under "skipped" why it cannot give one.
void record_anchor(Asker& asker);

// Leads the server along the anchor that the run holds already, as far as its context reaches.
// `is_settled` is asked after each round.
void replay_anchor(Asker& asker, const std::function<bool()>& is_settled);

Cost cost_of_recording(const Audit& audit);
Cost cost_of_replaying(const Audit& audit);

}  // namespace quantgate::drift
