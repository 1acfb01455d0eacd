#pragma once

#include <functional>

#include "suites/common/audit_client.hpp"

// The halves of the drift checks that need a server.
namespace quantgate::drift {

// Stores the server's answers as reference answers, or under "skipped" why it cannot give one.
void record_reference_answers(AuditClient& client);

// Leads the server along the reference answers that the run holds already, as far as its context
// reaches. `is_settled` is asked after each round.
void replay_reference_answers(AuditClient& client, const std::function<bool()>& is_settled);

Cost cost_of_recording(const Audit& audit);
Cost cost_of_replaying(const Audit& audit);

}  // namespace quantgate::drift
