#pragma once

#include <string>

#include "core/settings.hpp"

namespace quantgate {

// A gate file with comments, for a change of cache on a server that has these settings.
std::string starter_file(const Settings& server);

}  // namespace quantgate
