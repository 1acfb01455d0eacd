#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "runners/kernels/adapter/declaration.hpp"
#include "runners/process/child_process.hpp"

namespace quantgate {

struct AdapterLaunch {
  std::string command;                // for the shell
  std::string preamble;               // what its stdin gets before the protocol starts
  std::string fix;                    // what to try if it does not start
  std::chrono::seconds timeout{300};  // of each request
};

// The talk with one adapter. After a crash, a hang or a malformed reply, it is started afresh.
class AdapterProcess {
 public:
  // Throws RunError if it does not start and declare itself.
  explicit AdapterProcess(AdapterLaunch launch);

  const Declaration& declaration() const { return declaration_; }

  // `read_result` throws DataError if the reply lacks something. This throws Unsupported if the
  // adapter declines, CheckError if it cannot make the call, KernelFailure if it gives no result,
  // and RunError if it does not restart.
  void exchange(Message request, const std::function<void(const Message&)>& read_result);

 private:
  void start();
  Message ask(Message request, std::chrono::seconds timeout);
  KernelFailure give_up(KernelFailure::Kind kind, const std::string& what);

  AdapterLaunch launch_;
  std::unique_ptr<ChildProcess> child_;
  Json hello_;
  Declaration declaration_;
  int64_t last_id_ = 0;
};

}  // namespace quantgate
