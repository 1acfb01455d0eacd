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

  // What the last boot said.
  Settings settings(const LogFormat& format);

  // How many it holds by now.
  size_t boots(const LogFormat& format);

  // Its last lines, without colours or the keys that they name.
  std::vector<std::string> tail() const;

 private:
  void read_on(const LogFormat& format);
  void take_line(const std::string& line, const LogFormat& format);

  std::string path_;
  size_t read_ = 0;  // bytes
  size_t boots_ = 0;
  bool ready_ = false;
  std::vector<std::string> boot_;  // the last one's lines
  size_t boot_bytes_ = 0;
};

}  // namespace quantgate
