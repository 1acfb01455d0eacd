#pragma once

#include <string>
#include <vector>

#include "core/record.hpp"

// What a reader wants first. It is a pure function of the record, and changes no verdict.
namespace quantgate {

struct NextCommand {
  std::string purpose;  // follows "Next, "
  std::string command;  // runs as it stands; empty if there is nothing to do
};

NextCommand next_step(const RunRecord& record);

struct Conclusion {
  explicit Conclusion(const RunRecord& record);

  std::string answer;  // to "may I ship this?"
  Settings subject;    // of a gate, that of the arm which decides it
  std::string why;     // empty unless there is a problem
  std::string cause;
  std::vector<std::string> tested;
  std::vector<std::string> not_tested;
  NextCommand next;
};

}  // namespace quantgate
