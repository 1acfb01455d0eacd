#pragma once

#include <string>
#include <vector>

#include "core/settings.hpp"
#include "runners/endpoint/dialect.hpp"

namespace quantgate {

// A server's log file, of any size, which may hold several boots and may be growing.
class ServerLog {
 public:
  explicit ServerLog(std::string path);  // throws UsageError

  // Of a server that loads several models, only the last load of this one is read. Call it first.
  void follow(std::string model) { followed_ = std::move(model); }

  // What the last boot said.
  Settings settings(const LogFormat& format);

  // The first line of that boot with this part in it.
  std::string line_with(std::string_view part, const LogFormat& format);

  // How many boots have ended by now.
  size_t boots(const LogFormat& format);

  // Its last lines, without colours or the keys that they name.
  std::vector<std::string> tail() const;

 private:
  void read_on(const LogFormat& format);
  struct Marks;
  void take_line(const std::string& line, const Marks& marks);

  std::string path_;
  size_t read_ = 0;  // bytes
  size_t boots_ = 0;
  std::string followed_;

  struct Boot {
    enum class Phase { starting, loading_ours, loading_another, serving };
    Phase phase = Phase::starting;
    std::string first_mark;  // empty if the log begins after it
    std::vector<std::string> lines;
    size_t before_loads = 0;  // of those lines
    size_t bytes = 0;
  };
  Boot boot_;  // the last
};

}  // namespace quantgate
