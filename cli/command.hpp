#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/options.hpp"

// Commands are described as data, which keeps CLI11 inside parser.cpp.
namespace quantgate {

struct Flag {
  enum class Takes { nothing, value, optional_value, repeated_value };

  std::string name;  // "--seed", or "url" for a positional argument
  std::string value_name;
  std::string help;
  Takes takes = Takes::value;
  std::optional<std::pair<int64_t, int64_t>> range;
  std::vector<std::string> choices;
};

struct Invocation {
  Options given;
  std::vector<std::string> arguments;
  bool is_nested = false;  // another command runs it, and reports
};

struct Command {
  std::string name;
  std::string description;
  std::vector<std::string> examples;
  std::vector<Flag> flags;
  int (*run)(const Invocation&);  // returns the exit code
};

// Each has a file of its own.
Command probe_command();
Command audit_command();
Command compare_command();
Command gate_command();
Command init_command();
Command scan_command();
Command checkpoint_command();
Command import_command();
Command report_command();
Command list_command();

// Runs the command that the arguments name, or prints help. Throws UsageError.
int dispatch(const std::vector<Command>& commands, const std::vector<std::string>& arguments);

// For a command that another one runs. These throw UsageError.
Options options_in(const std::vector<Command>& commands, const std::vector<std::string>& arguments);
void run_quietly(const std::vector<Command>& commands, const std::vector<std::string>& arguments);

template <class Named>
std::vector<std::string> names_of(const std::vector<Named>& all) {
  std::vector<std::string> names;
  names.reserve(all.size());
  for (const Named& one : all) {
    names.push_back(one.name);
  }
  return names;
}

}  // namespace quantgate
