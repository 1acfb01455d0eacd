#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "cli/output.hpp"
#include "cli/report_files.hpp"
#include "core/job.hpp"
#include "core/reproduction.hpp"

namespace quantgate {

// The flags of every command that writes a record, after its own.
std::vector<Flag> with_record_flags(std::vector<Flag> own);

// Those, and the flags of a run that has a target and takes time.
std::vector<Flag> with_run_flags(std::vector<Flag> own);

// For a command that can make a failure small.
std::vector<Flag> with_shrink_flag(std::vector<Flag> own);

// Throws UsageError if --out is one of the files that the flag `input` names.
void refuse_to_overwrite(const Options& options, const std::string& input);

// What stopped a partial run.
std::string why_unfinished(const RunRecord& record);

// One run of a command, new or resumed, from its flags to its exit code.
class Run {
 public:
  // Throws UsageError, before any file is changed.
  Run(const std::string& command, Invocation invocation);

  // What was given, and for a resumed run what was given before.
  const Options& options() const { return record_.options; }

  // Of the record.
  const std::string& path() const { return file_->path(); }

  const RunRecord& record() const { return record_; }

  // For a command that has applied --only itself.
  void keep_every_check() { keeps_every_check_ = true; }

  // For a command that takes no --seed.
  void forget_seed() { record_.options.values.erase("seed"); }

  int execute(Job job, const Shrinker& shrink = {});

  // For a run that has all its observations already. `seed` is the one that they were made with.
  int conclude(const std::vector<Check>& checks, Observations observations, Settings target = {},
               int64_t seed = 1);

 private:
  void start(const std::string& command, const Invocation& invocation);
  void resume(const std::string& command, const Options& given);
  void plan(const std::vector<Check>& checks, const std::vector<std::string>& usual);
  void shrink_failures(const Shrinker& shrink);
  int report() const;

  Style style_;
  bool is_nested_;
  std::chrono::seconds time_to_shrink_;
  std::vector<ReportFile> reports_;
  bool keeps_every_check_ = false;
  std::unique_ptr<RunFile> file_;
  RunRecord record_;
};

}  // namespace quantgate
