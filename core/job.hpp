#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/check.hpp"
#include "core/record.hpp"
#include "core/run_file.hpp"

namespace quantgate {

// What a command does, with the kind of its subject hidden.
struct Job {
  std::vector<Check> checks;

  // Reaches the subject and says what it is. Throws RunError.
  std::function<Settings()> connect;

  // Gathers the observations of checks[index]. Throws CheckError, RunError or Interrupted.
  std::function<void(size_t index, Recorder&)> observe;

  // The ids that run unless --only names others. Empty: all.
  std::vector<std::string> usual;

  // Optional. Told, once connected, the indices of the checks that are yet to run.
  std::function<void(const std::vector<size_t>&)> announce;

  // Optional. The time that those will still take, once that can be told.
  std::function<std::optional<double>()> seconds_left;

  // Optional. Asked of a run that would exit 0: what was asked for and not done, as its error.
  std::function<std::optional<std::string>(const RunRecord&)> left_undone;
};

struct Progress {
  size_t check_number = 0;  // from 1
  size_t check_count = 0;
  std::string check_id;
  size_t observations = 0;  // that this check has added so far
  int percent = -1;         // of a long observation, where the check can tell
  std::string error;        // that has just ended the check
};

// Runs whatever `record` still lacks, journalling as it goes, then judges and saves it. An error or
// an interrupt leaves it partial. Throws UsageError when a resumed run meets another target.
void run_job(const Job& job, RunRecord& record, RunFile& file,
             const std::function<void(const Progress&)>& on_progress);

}  // namespace quantgate
