#pragma once

#include <set>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "core/record.hpp"
#include "gate/arm_server.hpp"
#include "gate/gate_file.hpp"

namespace quantgate {

// Runs each step and arm of a gate as the command that a user would type for it.
class GateRunner {
 public:
  // `options` are those of `quantgate gate`.
  GateRunner(GateFile gate, const Options& options);

  // Throws UsageError for what an arm's command would refuse, so that none is found after an hour.
  void validate() const;

  const GateFile& gate() const { return gate_; }
  std::vector<std::string> ids() const;

  // The flags with which a server of this arm is audited.
  Options audit_options_of(const Arm& arm) const;

  // Tells it which rows this run has. Throws UsageError if a finished one has been changed since.
  void begin(const RunRecord& record);

  // Throws CheckError and Interrupted.
  void observe(const std::string& id, Recorder& recorder);

 private:
  using Words = std::vector<std::string>;

  std::string path_of(const std::string& name, const std::string& ending = ".json") const;
  Words command_of(const Arm& arm, const std::string& baseline, const std::string& source,
                   bool is_live) const;
  std::string record_of(const Arm& arm, const Observations& observations) const;
  Json run_step(const GateStep& step) const;
  Json saved_baseline(const Arm& arm, const std::string& path) const;
  Json run_arm(const Arm& arm, const Observations& observations);
  void observe_arm(const Arm& arm, Recorder& recorder);

  GateFile gate_;
  std::string started_in_;
  bool judges_only_;
  bool keeps_going_;
  std::set<std::string> planned_;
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
