#pragma once

#include <sys/types.h>

#include <chrono>
#include <exception>
#include <string>
#include <string_view>

namespace quantgate {

// Of a status from waitpid(): "exited with code 1".
std::string describe_status(int status);

// A shell command with pipes to its stdin, stdout and stderr. It has a process group of its own,
// which ends with the object. Waiting throws Interrupted on Ctrl-C.
class ChildProcess {
 public:
  using Deadline = std::chrono::steady_clock::time_point;

  // What a wait throws when it cannot be met.
  struct Stopped : std::exception {
    enum class Reason { ended, deadline, too_long };
    explicit Stopped(Reason why) : reason(why) {}
    Reason reason;
  };

  static constexpr size_t stderr_kept = 16384;

  // Throws RunError.
  explicit ChildProcess(const std::string& command);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  // The bytes go out during the reads that follow, so neither side can block the other.
  void send(std::string_view bytes) { unsent_ += bytes; }

  std::string read_line(size_t limit, Deadline deadline);
  std::string read(size_t count, Deadline deadline);

  // The end of what it has written there since the last call.
  std::string take_stderr();

  // Closes its stdin, gives it `grace` to end, kills it, and says how it ended: "exited with code
  // 1".
  std::string stop(std::chrono::milliseconds grace);

 private:
  void wait_for_output(Deadline deadline);
  bool exchange(int timeout_ms);
  void write_some();
  bool has_unsent() const { return sent_ < unsent_.size(); }
  bool has_ended() const;

  pid_t pid_ = 0;
  int stdin_ = -1;
  int stdout_ = -1;
  int stderr_ = -1;
  std::string unsent_;
  size_t sent_ = 0;
  std::string received_;
  std::string errors_;
};

}  // namespace quantgate
