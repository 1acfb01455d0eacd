#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/json.hpp"

// Where a model's code runs: bubblewrap, with no network, none of the user's files or environment,
// and the limits that docs/packs.md states.
namespace quantgate {

struct SandboxFile {
  std::string text;
  bool executable = false;

  bool operator==(const SandboxFile& other) const = default;
};
using SandboxFiles = std::map<std::string, SandboxFile>;  // by path in the working folder

Json to_json(const SandboxFile& file);

struct SandboxJob {
  std::vector<std::string> interpreter;
  std::string script;
  SandboxFiles files;
  int64_t seconds = 10;
};

SandboxJob shell_job(std::string script, SandboxFiles files);

// Runs `original` and then `fixed` as one Python module, and makes each of `calls`, which have a
// `function` and `arguments`. The results are a JSON list in the file results.json.
SandboxJob python_calls_job(std::string original, std::string fixed, const Json& calls);

// Why no sandbox works here, and the fix. It tries one.
std::optional<std::string> sandbox_problem();

// Gives `exit_code` (null if time ran out, negative for a signal), `stdout`, the end of `stderr`,
// and `changes`: each new or changed file, and null for one that is gone. Safe on any thread.
// Throws CheckError if the sandbox does not work, and Interrupted.
Json run_in_sandbox(const SandboxJob& job);

}  // namespace quantgate
