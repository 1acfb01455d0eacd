#pragma once

#include <memory>
#include <string>
#include <vector>

#include "gate/matrix/gate_file.hpp"
#include "runners/endpoint/http.hpp"
#include "runners/process/server_process.hpp"

namespace quantgate {

// The one server that a gate has running.
class ArmServer {
 public:
  // Has the arm's server ready, ending the last one unless it is the same. `log` takes the output
  // of one that it starts. Throws CheckError and Interrupted.
  void serve(const Arm& arm, const std::string& log, const NetworkOptions& network);

  // Throws CheckError if the launch command has ended, so that another server may have answered.
  void confirm_it_was_ours();

  void stop() { process_.reset(); }

  const std::string& url() const { return url_; }

  // Empty if the server has none.
  const std::string& log() const { return log_; }

  // Of what the launch command wrote, without keys.
  std::vector<std::string> last_output() const;

 private:
  void launch(const Arm& arm, const std::string& log);
  void wait_until_ready(const Arm& arm, const std::string& address);

  std::unique_ptr<ServerProcess> process_;
  NetworkOptions network_;
  std::string serving_;
  std::string url_;
  std::string log_;
  std::string output_;
  std::vector<std::string> secrets_;
};

// The values of its variables and flags that are named like secrets.
std::vector<std::string> secrets_of(const Arm& arm);

// With each ${NAME} replaced from our own environment. Throws UsageError if one is not set.
std::string with_variables(const std::string& text);

}  // namespace quantgate
