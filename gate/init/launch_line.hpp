#pragma once

#include <map>
#include <string>
#include <vector>

#include "runners/endpoint/launch_recipe.hpp"
#include "runners/process/running_server.hpp"

namespace quantgate {

// What starts a server again as it runs now, but on {port} of loopback, with a cache of {kv_dtype},
// and with no key of its own. No secret is in it.
struct LaunchLine {
  std::string origin;  // "its process"
  std::string command;
  std::string teardown;
  std::map<std::string, std::string> environment;
  std::vector<std::string> left_out;
};

// From the first of `on_its_port` that is this engine, or else from the server's own account.
LaunchLine launch_line(const LaunchRecipe& recipe, const std::vector<RunningServer>& on_its_port,
                       const ServerAccount& account);

}  // namespace quantgate
