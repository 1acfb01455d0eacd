#pragma once

#include <optional>
#include <vector>

#include "core/settings.hpp"
#include "core/user_files.hpp"
#include "runners/endpoint/server_url.hpp"
#include "runners/process/running_server.hpp"

// What this machine shows of a server on loopback, beyond what the server tells.
namespace quantgate {

// The processes on its port, then the containers.
std::vector<RunningServer> servers_at(const ServerUrl& url);

// Another machine's server, which this one's GPUs say nothing of.
bool is_a_tunnel(const ServerUrl& url);

// Where this machine has the checkpoint that the server loaded: a container's path is mapped to
// the host's. None unless that is plain.
std::optional<std::string> served_model_here(const ServerUrl& url, const Settings& settings);

// What --python would take to use the server's own. Empty if it has none that can be seen.
std::string python_of_server(const ServerUrl& url);

// Its process's log, or a copy of its container's that lasts as long as this process.
std::optional<std::string> log_of_server(const ServerUrl& url);

inline constexpr const char* launch_key = "the way that the server was started";

// Of its image, and of the flags and variables that bear on its arithmetic. Empty if it is not
// seen.
Digests digest_of_launch(const ServerUrl& url);

}  // namespace quantgate
