#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/options.hpp"
#include "core/user_files.hpp"

// Commands are described as data, which keeps CLI11 inside parser.cpp. core/flags.cpp has their
// flags.
namespace quantgate {

struct Invocation {
  Options given;
  std::vector<std::string> arguments;
  bool is_nested = false;  // another command runs it, and reports
  Digests made_from;       // what that command adds to its record
};

struct Command {
  std::string name;
  std::string description;
  std::vector<std::string> examples;
  int (*run)(const Invocation&);                            // returns the exit code
  std::map<std::string, std::vector<std::string>> choices;  // by flag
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

// For a command that another one runs. Throws UsageError.
Options options_in(const std::vector<Command>& commands, const std::vector<std::string>& arguments);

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
