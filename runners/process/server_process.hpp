#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>

namespace quantgate {

struct Launch {
  std::string command;   // for /bin/sh
  std::string teardown;  // the same; may be empty
  std::map<std::string, std::string> environment;
  std::string log;  // takes the output of both
};

// A server that lasts as long as the object. A keeper process adopts all that the command starts,
// daemons too, and ends those and no others. It does so even if this process is killed.
class ServerProcess {
 public:
  explicit ServerProcess(const Launch& launch);  // throws RunError
  ServerProcess(const ServerProcess&) = delete;
  ServerProcess& operator=(const ServerProcess&) = delete;
  ~ServerProcess();

  // "exited with code 1", once no server can come of it. `docker run -d` exits with 0 and leaves
  // none of its own processes, so with a teardown that is no ending.
  std::optional<std::string> ending();

 private:
  pid_t keeper_ = 0;
  int line_ = -1;  // the keeper sends the command's status on it, and takes its closing as the end
  std::optional<std::string> ending_;
};

// On loopback. Throws RunError.
int free_port();

}  // namespace quantgate
