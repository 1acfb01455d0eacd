#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/files.hpp"
#include "core/record.hpp"

namespace quantgate {

// A run on disk: the record, replaced atomically, and, until the run is complete, a journal beside
// it. The journal is JSON lines: the record as it began, then one line for each thing learned.
//
// The constructor and earlier_run() throw UsageError; writes throw RunError.
class RunFile {
 public:
  // Locks the journal against other runs and changes nothing else.
  explicit RunFile(const std::string& path);
  RunFile(const RunFile&) = delete;
  RunFile& operator=(const RunFile&) = delete;
  ~RunFile();

  const std::string& path() const { return path_; }

  // For a new run: refuses to write over a journal that holds results.
  void claim_for_new_run();

  // For a resumed run: all that was kept, however the run ended.
  RunRecord earlier_run();

  // Saving the partial record first means that an old pass cannot outlive a killed run.
  void begin(const RunRecord& record);
  void log_target(const Settings& target);
  void log_observation(const std::string& key, const Json& data);
  void log_observed_in_full(const std::string& check_id);
  void finish(const RunRecord& record);

 private:
  std::optional<RunRecord> replay_journal();
  void append(const Json& line);
  void save(const RunRecord& record) const;

  std::string path_;
  std::string journal_path_;
  std::unique_ptr<File> journal_;
  size_t journal_bytes_ = 0;  // of whole lines
};

}  // namespace quantgate
