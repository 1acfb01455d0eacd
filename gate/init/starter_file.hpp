#pragma once

#include <string>
#include <vector>

#include "runners/endpoint/launch_recipe.hpp"
#include "runners/process/running_server.hpp"

namespace quantgate {

struct StarterReference {
  std::string model;   // empty if this machine is not known to have it
  std::string python;  // likewise
};

// A gate file, with comments, for the server that is running. `flags` are those that every arm's
// audit needs.
std::string starter_file(const ServerAccount& account,
                         const std::vector<RunningServer>& on_its_port,
                         const std::vector<std::string>& flags, const StarterReference& reference);

}  // namespace quantgate
