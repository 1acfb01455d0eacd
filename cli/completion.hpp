#pragma once

#include "cli/parser.hpp"

namespace quantgate {

// A script that completes commands, flags and their values. Throws UsageError.
std::string completion_script(const std::vector<Command>& commands, const Options& given);

}  // namespace quantgate
