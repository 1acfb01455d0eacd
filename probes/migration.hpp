#pragma once

#include "core/record.hpp"

namespace quantgate {

// Adds what today's probes read to a record of their earlier revisions.
void migrate_probes(RunRecord& record);

}  // namespace quantgate
