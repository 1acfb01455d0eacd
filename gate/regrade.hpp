#pragma once

#include "core/record.hpp"

namespace quantgate {

// Judges a saved run again with this version's judges. It needs no kernel and no server.
RunRecord regrade(RunRecord record);

}  // namespace quantgate
