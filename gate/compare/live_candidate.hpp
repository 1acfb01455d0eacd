#pragma once

#include <string>
#include <vector>

#include "core/check.hpp"
#include "gate/compare/comparison.hpp"
#include "suites/all_checks.hpp"

namespace quantgate {

// Runs the rows of a comparison on a server.
class LiveCandidate {
 public:
  // `given` is all that is known before the server is asked. `audit` must outlive this.
  LiveCandidate(Audit& audit, Observations given, ComparedRun header, bool keeps_going);

  // For a connected audit: sizes its prompts as the baseline's were, and tells the forecast.
  void prepare(const std::vector<std::string>& pending);

  void observe(const Check& check, Recorder& recorder);

 private:
  void observe_drift(Recorder& recorder);
  void observe_audit_check(const Check& check, Recorder& recorder);

  Audit& audit_;
  Observations given_;
  RunComparison comparison_;
  ComparedRun header_;
  bool keeps_going_;
  std::vector<RunnableCheck> audit_checks_;
  size_t next_look_ = 0;
};

// By what each would cost on a server like the baseline's.
std::vector<std::string> cheapest_first(std::vector<std::string> ids, Audit& audit,
                                        const Settings& baseline);

}  // namespace quantgate
