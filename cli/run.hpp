#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "cli/output.hpp"
#include "core/job.hpp"

namespace quantgate {

// The flags of every command that writes a record, after its own.
std::vector<Flag> with_record_flags(std::vector<Flag> own);

// Those, and the flags of a run that has a target and takes time.
std::vector<Flag> with_run_flags(std::vector<Flag> own);

// One run of a command, new or resumed, from its flags to its exit code.
class Run {
 public:
  // Throws UsageError, before any file is changed.
  Run(const std::string& command, Invocation invocation);

  // What was given, and for a resumed run what was given before.
  const Options& options() const { return record_.options; }

  // Of the record.
  const std::string& path() const { return file_->path(); }

  int execute(Job job);

  // For a run that has all its observations already.
  int conclude(const std::vector<Check>& checks, Observations observations);

 private:
  void start(const std::string& command, const Invocation& invocation);
  void resume(const std::string& command, const Options& given);
  void plan(const std::vector<Check>& checks, const std::vector<std::string>& usual);
  void report() const;

  Style style_;
  std::unique_ptr<RunFile> file_;
  RunRecord record_;
};

}  // namespace quantgate
