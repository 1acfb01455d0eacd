#include "runners/process/child_process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <utility>

#include "core/errors.hpp"
#include "core/interrupt.hpp"

namespace quantgate {
namespace {

using Clock = std::chrono::steady_clock;
using Reason = ChildProcess::Stopped::Reason;

void close_once(int& descriptor) {
  if (descriptor >= 0) {
    close(std::exchange(descriptor, -1));
  }
}

bool read_some(int& descriptor, std::string& into) {
  std::array<char, 65536> piece;
  const ssize_t count = ::read(descriptor, piece.data(), piece.size());
  if (count > 0) {
    into.append(piece.data(), count);
  } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
    close_once(descriptor);
  }
  return count > 0;
}

}  // namespace

std::string describe_status(int status) {
  int number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  // A shell, and docker exec, report their child's signal as an exit code.
  if (WIFEXITED(status) && WEXITSTATUS(status) > 128 && WEXITSTATUS(status) < 160) {
    number = WEXITSTATUS(status) - 128;
  }
  return number == 0 ? fmt::format("exited with code {}", WEXITSTATUS(status))
                     : fmt::format("was killed by signal {} ({})", number, strsignal(number));
}

ChildProcess::ChildProcess(const std::string& command) {
  const std::array ours = {&stdin_, &stdout_, &stderr_};
  std::array theirs = {-1, -1, -1};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  int error = 0;
  for (int stream = 0; stream < 3 && error == 0; ++stream) {
    std::array ends = {-1, -1};
    error = pipe2(ends.data(), O_CLOEXEC) == 0 ? 0 : errno;
    *ours[stream] = ends[stream == 0 ? 1 : 0];
    theirs[stream] = ends[stream == 0 ? 0 : 1];
    fcntl(*ours[stream], F_SETFL, O_NONBLOCK);
    posix_spawn_file_actions_adddup2(&actions, theirs[stream], stream);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  std::array<std::string, 3> words = {"sh", "-c", command};
  const std::array<char*, 4> arguments = {words[0].data(), words[1].data(), words[2].data()};
  if (error == 0) {
    error = posix_spawn(&pid_, "/bin/sh", &actions, &attributes, arguments.data(), environ);
  }
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  for (int stream = 0; stream < 3; ++stream) {
    close_once(theirs[stream]);
    if (error != 0) {
      close_once(*ours[stream]);
    }
  }
  if (error != 0) {
    throw RunError(fmt::format("cannot start a process: {}; check the machine's limits",
                               std::strerror(error)));
  }
}

ChildProcess::~ChildProcess() {
  stop(std::chrono::milliseconds(interrupt_requested() ? 0 : 2000));
}

std::string ChildProcess::read_line(size_t limit, Deadline deadline) {
  for (size_t searched = 0;; wait_for_output(deadline)) {
    if (const size_t end = received_.find('\n', searched); end <= limit) {
      std::string line = read(end + 1, deadline);
      line.pop_back();
      return line;
    }
    searched = received_.size();
    if (searched > limit) {
      throw Stopped(Reason::too_long);
    }
  }
}

std::string ChildProcess::read(size_t count, Deadline deadline) {
  while (received_.size() < count) {
    wait_for_output(deadline);
  }
  std::string bytes = std::exchange(received_, received_.substr(count));
  bytes.resize(count);
  return bytes;
}

std::string ChildProcess::take_stderr() {
  // A pipe holds no more than this, and a process may never stop writing.
  for (int piece = 0; piece < 16 && stderr_ >= 0 && read_some(stderr_, errors_); ++piece) {
  }
  errors_.erase(0, errors_.size() - std::min(errors_.size(), stderr_kept));
  return std::exchange(errors_, "");
}

std::string ChildProcess::stop(std::chrono::milliseconds grace) {
  if (pid_ == 0) {
    return "had ended";
  }
  close_once(stdin_);
  for (const auto end = Clock::now() + grace; !has_ended() && Clock::now() < end;) {
    exchange(5);
    received_.clear();
  }
  const bool by_itself = has_ended();
  kill(-pid_, SIGKILL);
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  pid_ = 0;
  errors_ = take_stderr();
  close_once(stdout_);
  close_once(stderr_);
  return by_itself ? describe_status(status) : "closed its stdout";
}

void ChildProcess::wait_for_output(Deadline deadline) {
  for (const size_t had = received_.size(); received_.size() == had;) {
    throw_if_interrupted();
    if (Clock::now() >= deadline) {
      throw Stopped(Reason::deadline);
    }
    // A process of its own may hold stdout open after it has ended.
    const bool ended = has_ended();
    if (stdout_ < 0 || (!exchange(ended ? 0 : 100) && ended)) {
      throw Stopped(Reason::ended);
    }
  }
}

// True if stdout had anything to tell.
bool ChildProcess::exchange(int timeout_ms) {
  std::array<pollfd, 3> waits = {
      {{has_unsent() ? stdin_ : -1, POLLOUT}, {stdout_, POLLIN}, {stderr_, POLLIN}}};
  poll(waits.data(), waits.size(), timeout_ms);
  if (waits[0].revents != 0) {
    write_some();
  }
  if (waits[1].revents != 0) {
    read_some(stdout_, received_);
  }
  if (waits[2].revents != 0 && read_some(stderr_, errors_) && errors_.size() > 2 * stderr_kept) {
    errors_.erase(0, errors_.size() - stderr_kept);
  }
  return waits[1].revents != 0;
}

void ChildProcess::write_some() {
  // A child that has ended must not end this process through SIGPIPE.
  sigset_t broken_pipe;
  sigset_t before;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
  const ssize_t count = write(stdin_, &unsent_[sent_], unsent_.size() - sent_);
  if (count < 0 && errno == EPIPE) {
    close_once(stdin_);
  }
  const timespec now{};
  sigtimedwait(&broken_pipe, nullptr, &now);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  sent_ += std::max<ssize_t>(count, 0);
  if (!has_unsent()) {
    unsent_.clear();
    sent_ = 0;
  }
}

// It is not reaped, so that its process group stays its own until it is killed.
bool ChildProcess::has_ended() const {
  siginfo_t info{};
  return waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

}  // namespace quantgate
