#pragma once

#include "suites/common/audit_client.hpp"
#include "suites/packs/benchlocal/pack_file.hpp"

namespace quantgate::benchlocal {

// A user's pack is graded whatever the server seems to be: doubts become warnings. Its replies are
// not cancelled when they loop, since that could change benchlocal's verdict.
void observe_pack(AuditClient& client, const PackFile& pack);

Cost cost_of(const Audit& audit, const PackFile& pack);

}  // namespace quantgate::benchlocal
