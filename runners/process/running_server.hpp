#pragma once

#include <map>
#include <string>
#include <vector>

// How a server on this machine was started. Nothing here changes it.
namespace quantgate {

struct RunningServer {
  std::vector<std::string> command;
  std::map<std::string, std::string> environment;  // of a container, less its image's

  // Of a process.
  std::string folder;
  std::string log;  // empty if its output goes to no file

  // Of a container.
  std::string container_id;
  std::string image;
  std::string started_at;
  std::string inner_port;                     // empty on the host's network
  std::vector<std::string> run_flags;         // for its GPUs, mounts and limits
  std::map<std::string, std::string> mounts;  // the host's path, by the container's

  bool is_container() const { return !container_id.empty(); }
};

// Those that listen on the port, the oldest first. Another user's cannot be seen.
std::vector<RunningServer> processes_on(const std::string& port);

// Those that publish it, then those on the host's network that may listen on it. None without a
// `docker` that answers.
std::vector<RunningServer> containers_on(const std::string& port);

// The start of its output, since it was last started.
std::string log_of_container(const RunningServer& container);

}  // namespace quantgate
