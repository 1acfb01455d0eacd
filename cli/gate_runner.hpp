#pragma once

#include <list>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "cli/run.hpp"
#include "core/files.hpp"
#include "gate/arm_server.hpp"
#include "gate/gate_file.hpp"

namespace quantgate {

// Runs each step and arm of a gate, and keeps the folder of their records.
class GateRunner {
 public:
  // `options` are those of `quantgate gate`.
  GateRunner(GateFile gate, Options options);

  std::vector<std::string> ids() const;

  // Takes the files that the run's rows will write. Throws UsageError if one is an input or is
  // another gate's, and if a resumed run's steps and arms are not what they were.
  void begin(Run& run);

  // Throws CheckError and Interrupted.
  void observe(const std::string& id, Recorder& recorder);

 private:
  struct ArmRecord {
    std::string path;
    RunRecord record;
  };

  bool is_live(const Arm& arm) const { return arm.run.empty() && !judges_only_; }
  std::string path_of(const std::string& name, const std::string& ending) const;
  std::string shown(const std::string& path) const;
  std::string output_of(const Arm& arm) const;
  std::map<std::string, std::string> outputs_by_id() const;

  void check_files(const Run& run) const;
  void refuse_changes(const RunRecord& record) const;
  void refuse_two_claims_of_one_server() const;
  void lock(const std::string& path);

  Digests with_rerun(Digests made_from, const std::string& id) const;
  ArmRecord saved_record(const Arm& arm, const RunRecord* baseline) const;
  ArmRecord baseline_record(const Observations& observations) const;
  Json run_step(const GateStep& step) const;
  Json run_arm(const Arm& arm, const Observations& observations);
  void observe_arm(const Arm& arm, Recorder& recorder);

  GateFile gate_;
  Options options_;
  std::string started_in_;
  bool judges_only_;
  bool keeps_going_;
  std::set<std::string> planned_;
  std::list<File> locks_;
  ArmServer server_;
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
