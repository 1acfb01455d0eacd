#pragma once

#include <string>

namespace quantgate {

// For the shell, of what --python takes. Throws UsageError.
std::string python_command(const std::string& given);

// The sources go down stdin, so the other side needs no file of ours.
struct PythonLaunch {
  // `python` is what --python takes. `entry` is a module with a serve(), and its arguments.
  // Throws UsageError.
  PythonLaunch(const std::string& python, const std::string& entry);

  std::string command;   // for the shell
  std::string preamble;  // for its stdin
};

}  // namespace quantgate
