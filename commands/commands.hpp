#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/record.hpp"
#include "core/user_files.hpp"

// Each command is in the file of its name. All throw UsageError, and tell progress on stderr.
namespace quantgate {

struct Invocation {
  Options given;
  std::vector<std::string> arguments;  // as typed, if they were
  Digests made_from;                   // what a gate ties the record to
  bool server_is_ours = false;         // a gate started it, so it has no other client to spare
};

// For the flags that a gate file gives as words.
using FlagParser =
    std::function<Options(const std::string& command, const std::vector<std::string>& words)>;

namespace commands {

// These save their record, and show none of it.
RunRecord probe(const Invocation& typed);
RunRecord checkpoint(const Invocation& invocation);
RunRecord audit(const Invocation& typed);
RunRecord compare(const Invocation& typed);
RunRecord gate(const Invocation& typed, const FlagParser& parse);
RunRecord scan(const Invocation& invocation);
RunRecord import_results(const Invocation& invocation);

// Runs one of those, shows its record as the options ask, and returns the exit code.
int run_and_report(const std::function<RunRecord(const Invocation&)>& command,
                   const Invocation& invocation);

// Shows a saved record, and returns it.
RunRecord report(const Options& given);

// These return what to print.
std::string dry_run(const Options& given, const FlagParser& parse);
std::string init(const Options& options);
std::string list();

// Of a flag that takes one of a few.
std::vector<std::string> values_of(const std::string& command, const Flag& flag);

}  // namespace commands
}  // namespace quantgate
