#pragma once

#include <map>
#include <string>

namespace quantgate {

// The modules of adapters/quantgate_adapters by name, which the build puts into the binary.
std::map<std::string, std::string> python_sources();

}  // namespace quantgate
