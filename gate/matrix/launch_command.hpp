#pragma once

#include <optional>
#include <string>

#include "gate/matrix/gate_file.hpp"

namespace quantgate {

// Why a shell would not give the arm's `args`, `kv_dtype` or `env` to its server, and the fix.
// Empty if nothing shows that. It is asked before {kv_dtype} is filled in.
std::string why_not_served_as_written(const Arm& arm);

// One of the arm's variables that its launch does not pass on to its container. Empty if none.
std::string variable_left_outside(const Arm& arm);

// An engine's variable that the launch itself sets, as NAME=VALUE or NAME, and that the step's
// command lacks. It may choose other kernels. Empty if there is none.
std::string variable_kept_from(const std::string& step, const std::string& launch);

// The flags that this command gives vLLM or SGLang, as a shell would read them, with any port for
// {port}. None if it names neither.
std::optional<std::string> engine_flags_in(const std::string& command);

}  // namespace quantgate
