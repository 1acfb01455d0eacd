#pragma once

#include "core/record.hpp"
#include "suites/common/audit_client.hpp"

namespace quantgate::reference_model {

// Records rounds of answers and scores them, until the server is judged or no more would help.
void observe_server(AuditClient& client);

// The same, and then the passes that --against needs.
void observe_split(AuditClient& client);

// Whether an unfinished audit has all that it needs of its server.
bool needs_only_scoring(const RunRecord& record);

}  // namespace quantgate::reference_model
