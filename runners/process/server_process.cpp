#include "runners/process/server_process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <sstream>
#include <vector>

#include "core/errors.hpp"
#include "runners/process/child_process.hpp"

namespace quantgate {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::seconds teardown_patience = 120s;
constexpr std::chrono::seconds exit_patience = 10s;
constexpr std::array ending_signals = {SIGINT, SIGTERM, SIGHUP};
constexpr int keepers_line = 3;

[[noreturn]] void fail_to(std::string_view what) {
  throw RunError(fmt::format("cannot {}: {}; check the path and the machine's limits", what,
                             std::strerror(errno)));
}

std::vector<pid_t> descendants() {
  std::multimap<pid_t, pid_t> children;
  std::error_code gone;
  for (std::filesystem::directory_iterator entry("/proc", gone), end; entry != end;
       entry.increment(gone)) {
    std::ostringstream read;
    read << std::ifstream(entry->path() / "stat").rdbuf();
    const std::string stat = read.str();  // "PID (NAME) STATE PARENT ...", with anything in NAME
    std::istringstream after_name(stat.substr(stat.rfind(')') + 1));
    char state = 0;
    if (pid_t parent = 0; after_name >> state >> parent) {
      children.emplace(parent, static_cast<pid_t>(std::strtol(stat.c_str(), nullptr, 10)));
    }
  }
  std::vector<pid_t> found = {getpid()};
  for (size_t i = 0; i < found.size(); ++i) {
    for (auto child = children.find(found[i]); child != children.end();
         child = children.find(found[i])) {
      found.push_back(children.extract(child).mapped());
    }
  }
  std::erase(found, getpid());
  return found;
}

class Keeper {
 public:
  explicit Keeper(const Launch& launch) : launch_(launch) {}

  [[noreturn]] void keep() {
    watched_ = start(launch_.command);
    bool told = false;
    for (pollfd line{keepers_line, POLLIN}; poll(&line, 1, 50) <= 0;) {
      const bool none_left = reap();
      if (!told && status_ && (*status_ != 0 || (none_left && launch_.teardown.empty()))) {
        told = send(keepers_line, &*status_, sizeof(int), MSG_NOSIGNAL) > 0;
      }
    }
    if (!launch_.teardown.empty()) {
      status_.reset();
      watched_ = start(launch_.teardown);
      wait_for([&] { return reap() || status_; }, teardown_patience);
    }
    signal_all(SIGTERM);
    wait_for([&] { return reap(); }, exit_patience);
    wait_for(
        [&] {
          signal_all(SIGKILL);
          return reap();
        },
        teardown_patience);
    _exit(0);
  }

 private:
  pid_t start(const std::string& command) const {
    const pid_t child = fork();
    if (child == 0) {
      setpgid(0, 0);
      close(keepers_line);
      for (const int number : ending_signals) {
        std::signal(number, SIG_DFL);
      }
      for (const auto& [name, value] : launch_.environment) {
        setenv(name.c_str(), value.c_str(), 1);
      }
      execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
      _exit(127);
    }
    return child;
  }

  // True once there is no child.
  bool reap() {
    int status = 0;
    pid_t ended = 0;
    while ((ended = waitpid(-1, &status, WNOHANG)) > 0) {
      status_ = ended == watched_ ? status : status_;
    }
    return ended < 0;
  }

  static void signal_all(int number) {
    for (const pid_t process : descendants()) {
      kill(process, number);
    }
  }

  static void wait_for(const std::function<bool()>& is_over, std::chrono::seconds patience) {
    const auto end = std::chrono::steady_clock::now() + patience;
    while (!is_over() && std::chrono::steady_clock::now() < end) {
      poll(nullptr, 0, 20);
    }
  }

  const Launch& launch_;
  pid_t watched_ = 0;
  std::optional<int> status_;
};

// glibc has closefrom() only from 2.34 on.
void close_descriptors_above(int last_kept) {
  std::vector<int> open_ones;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    open_ones.push_back(std::stoi(entry.path().filename()));
  }
  for (const int descriptor : open_ones) {
    if (descriptor > last_kept) {
      close(descriptor);
    }
  }
}

[[noreturn]] void become_keeper(const Launch& launch, int log, int line) {
  setsid();  // Ctrl-C must not reach the server before its teardown
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  for (const int number : ending_signals) {
    std::signal(number, SIG_IGN);
  }
  if (const int nothing = open("/dev/null", O_RDONLY); nothing >= 0) {
    dup2(nothing, STDIN_FILENO);
  }
  dup2(log, STDOUT_FILENO);
  dup2(log, STDERR_FILENO);
  dup2(line, keepers_line);
  try {
    close_descriptors_above(keepers_line);  // the journal's lock among them
    Keeper(launch).keep();
  } catch (...) {
    _exit(1);  // never back into the caller's copy of the program
  }
}

}  // namespace

ServerProcess::ServerProcess(const Launch& launch) {
  const int log =
      open(launch.log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
  if (log < 0) {
    fail_to("write " + launch.log);
  }
  std::array ends = {-1, -1};
  keeper_ = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? fork() : -1;
  if (keeper_ == 0) {
    become_keeper(launch, log, ends[1]);
  }
  const int cause = errno;
  close(log);
  close(ends[1]);
  line_ = ends[0];
  if (keeper_ < 0) {
    close(line_);
    errno = cause;
    fail_to("start a process");
  }
}

ServerProcess::~ServerProcess() {
  close(line_);
  while (waitpid(keeper_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

std::optional<std::string> ServerProcess::ending() {
  if (int status = 0; !ending_ && recv(line_, &status, sizeof status, MSG_DONTWAIT) > 0) {
    ending_ = describe_status(status);
  }
  return ending_;
}

int free_port() {
  const int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* general = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const bool bound =
      probe >= 0 && bind(probe, general, size) == 0 && getsockname(probe, general, &size) == 0;
  const int cause = errno;
  close(probe);
  if (!bound) {
    errno = cause;
    fail_to("find a free port");
  }
  return ntohs(address.sin_port);
}

}  // namespace quantgate
