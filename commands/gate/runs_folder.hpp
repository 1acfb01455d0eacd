#pragma once

#include <list>
#include <map>
#include <string>

#include "commands/common/run.hpp"
#include "core/files.hpp"
#include "gate/matrix/gate_file.hpp"

namespace quantgate {

// Where a gate keeps each step's and arm's record, and each server's log.
class RunsFolder {
 public:
  // `options` are those of `quantgate gate`. `gate` must outlive this.
  RunsFolder(const GateFile& gate, const Options& options);

  // This run asks its server, and takes no saved run for it.
  bool is_live(const Arm& arm) const { return arm.run.empty() && !judges_only_; }

  std::string path_of(const std::string& name, const std::string& ending) const;

  // As it is reached from where the gate was started.
  std::string shown(const std::string& path) const;

  // The record that this run writes for it. Empty for a baseline that is only read.
  std::string output_of(const Arm& arm) const;

  // Throws UsageError if an output, the folder's or the run's, is a file that the gate reads.
  void check_files(const Run& run) const;

  // Locks the records of the run's rows, and leaves in their place only what the run has made
  // itself. Throws UsageError.
  void claim(Run& run);

  // One that any gate may have left. `flag` would make it again. Throws CheckError.
  RunRecord load(const std::string& path, const Digests& made_from, const std::string& flag) const;

 private:
  std::map<std::string, std::string> outputs_by_id(const RunRecord& record) const;
  void lock(const std::string& path);

  const GateFile& gate_;
  std::string path_;
  std::string started_in_;
  bool judges_only_;
  std::list<File> locks_;
};

// While it lasts, relative paths are the gate file's.
class InFolder {
 public:
  explicit InFolder(const std::string& folder);
  InFolder(const InFolder&) = delete;
  InFolder& operator=(const InFolder&) = delete;
  ~InFolder();

 private:
  std::string before_;
};

}  // namespace quantgate
