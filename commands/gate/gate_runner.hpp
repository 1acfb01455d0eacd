#pragma once

#include <set>
#include <string>
#include <vector>

#include "commands/gate/runs_folder.hpp"
#include "gate/matrix/arm_server.hpp"
#include "gate/matrix/gate_file.hpp"

namespace quantgate {

// Runs each step and arm of a gate.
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

  void refuse_changes(const RunRecord& record) const;
  void refuse_two_claims_of_one_server() const;

  Digests with_rerun(Digests made_from, const std::string& id) const;
  ArmRecord saved_record(const Arm& arm, const RunRecord* baseline) const;
  ArmRecord baseline_record(const Observations& observations) const;
  bool add_controls(Options& options, const Arm& arm, const RunRecord& baseline,
                    const Observations& observations) const;
  Json run_step(const GateStep& step) const;
  Json run_arm(const Arm& arm, const Observations& observations);
  void observe_arm(const Arm& arm, Recorder& recorder);

  GateFile gate_;
  Options options_;
  RunsFolder runs_;
  bool judges_only_;
  bool keeps_going_;
  std::set<std::string> planned_;
  ArmServer server_;
};

}  // namespace quantgate
