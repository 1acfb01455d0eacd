#pragma once

#include <map>
#include <string>

namespace quantgate {

// The modules of adapters/quantgate_adapters by name, which the build puts into the binary.
std::map<std::string, std::string> python_sources();

// Those of runners/sandbox.
std::map<std::string, std::string> sandbox_sources();

}  // namespace quantgate
