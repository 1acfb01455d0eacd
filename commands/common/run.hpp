#pragma once

#include <memory>
#include <string>
#include <vector>

#include "commands/commands.hpp"
#include "commands/common/report_files.hpp"
#include "core/job.hpp"
#include "core/reproduction.hpp"

namespace quantgate {

// What stopped a partial run.
std::string why_unfinished(const RunRecord& record);

// One run of a command, new or resumed, from its options to its saved record.
class Run {
 public:
  // Throws UsageError, before any file is changed.
  Run(const std::string& command, const Invocation& typed);

  // What was given, and for a resumed run what was given before.
  const Options& options() const { return record_.options; }

  // Throws UsageError if a resumed run was not given one again.
  Options options_with_secrets() const;

  // Of the record.
  const std::string& path() const { return file_->path(); }

  const RunRecord& record() const { return record_; }

  // For a command that has applied --only itself.
  void keep_every_check() { keeps_every_check_ = true; }

  // Adds to the record's environment, unless the value is empty.
  void note(const std::string& name, const std::string& value);

  // For a command that takes no --seed.
  void forget_seed();

  // For a command with more files than its flags name. Throws UsageError if any would be
  // overwritten.
  void check_files(std::vector<NamedFile> inputs, std::vector<NamedFile> outputs) const;

  // Records what an unfinished run is made from. Throws UsageError if that was something else.
  void tie_to(const Digests& digests);

  // The same, for the server at this URL, where this machine shows how it was started.
  void tie_to_server(const std::string& url);

  // Moves the earlier record out of the way, and the files at these paths, and says where to. A run
  // that passes deletes the records among them.
  void set_aside_earlier(std::vector<std::string> paths = {});

  // Chooses the checks, unless they are chosen. execute() does it too.
  void plan(const std::vector<Check>& checks, const std::vector<std::string>& usual = {});

  RunRecord execute(Job job, const Shrinker& shrink = {});

  // For a run that has all its observations already. `seed` is the one that they were made with.
  RunRecord conclude(const std::vector<Check>& checks, Observations observations,
                     Settings target = {}, int64_t seed = 1);

 private:
  void start(const std::string& command, const Invocation& invocation);
  void resume(const std::string& command, const Options& given);
  void shrink_failures(const Shrinker& shrink);
  RunRecord finish();

  Options typed_;
  std::chrono::seconds time_to_shrink_;
  std::vector<ReportFile> reports_;
  bool keeps_every_check_ = false;
  bool replaces_its_file_ = false;  // it is new, and has not written it yet
  std::vector<std::string> replaced_records_;
  std::unique_ptr<RunFile> file_;
  RunRecord record_;
};

}  // namespace quantgate
