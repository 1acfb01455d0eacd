#pragma once

#include <string>
#include <vector>

#include "runners/endpoint/launch_recipe.hpp"
#include "runners/process/running_server.hpp"

namespace quantgate {

// A gate file, with comments, for the server that is running. `flags` are those that every arm's
// audit needs.
std::string starter_file(const ServerAccount& account,
                         const std::vector<RunningServer>& on_its_port,
                         const std::vector<std::string>& flags);

}  // namespace quantgate
