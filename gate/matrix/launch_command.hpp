#pragma once

#include <string>

#include "gate/matrix/gate_file.hpp"

namespace quantgate {

// Why a shell would not give the arm's `args`, `kv_dtype` or `env` to its server, and the fix.
// Empty if nothing shows that. It is asked before {kv_dtype} is filled in.
std::string why_not_served_as_written(const Arm& arm);

}  // namespace quantgate
