#pragma once

#include <functional>
#include <string>

#include "probes/checkpoint/checks.hpp"
#include "probes/common/finding.hpp"

namespace quantgate {

// What one check found among a checkpoint's tensors. A model has up to half a million, so the
// record keeps a count and the first faults of each kind, and no row for each.
class Survey {
 public:
  explicit Survey(const Recorder& recorder) : recorder_(recorder) {}

  // `text` goes on from the subject: "holds 3 NaNs".
  void add_fault(const std::string& subject, std::string_view cause, const std::string& text);

  // Also where an interrupt is noticed.
  void show_progress(size_t done, size_t total) const;

  size_t examined = 0;
  std::string summary;  // if there is no fault; with nothing examined, why the check is skipped
  std::string fix;      // if there is one
  bool judged = true;   // if not, the summary is only reported
  std::string doubt;    // why it cannot pass, though it found no fault

  Json to_json() const;

 private:
  const Recorder& recorder_;
  Json::Array faults_;
  std::map<std::string, size_t> counts_;
};

CheckpointCheck survey_check(const std::string& name, const std::string& description,
                             const std::string& reach, void (*observe)(const Inspected&, Survey&),
                             int64_t revision = 1);

}  // namespace quantgate
