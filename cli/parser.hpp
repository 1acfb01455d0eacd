#pragma once

#include "commands/commands.hpp"

// Commands are described as data, which keeps CLI11 inside parser.cpp. core/flag_table.hpp has
// their flags. These throw UsageError.
namespace quantgate {

struct Command {
  std::string name;
  std::string description;
  std::vector<std::string> examples;
  std::function<int(const Invocation&)> run;  // returns the exit code
};

// Runs the command that the arguments name, or prints help.
int dispatch(const std::vector<Command>& commands, const std::vector<std::string>& arguments);

// A FlagParser.
Options parse_flags(const std::string& command, const std::vector<std::string>& words);

}  // namespace quantgate
