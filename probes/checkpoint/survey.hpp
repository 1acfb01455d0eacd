#pragma once

#include <functional>
#include <string>

#include "probes/checkpoint/checks.hpp"
#include "probes/common/finding.hpp"

namespace quantgate {

// Of one weight. A fault's text goes on from its subject: "holds 3 NaNs".
struct Fault {
  Fault(std::string of, std::string_view name, std::string words)
      : subject(std::move(of)), cause(name), text(std::move(words)) {}

  std::string subject;
  std::string cause;
  std::string text;
};
using Faults = std::vector<Fault>;

// What one check found among a checkpoint's tensors. A model has up to half a million, so the
// record keeps a count and the first faults of each kind, and no row for each.
class Survey {
 public:
  explicit Survey(const Recorder& recorder) : recorder_(recorder) {}

  void add_fault(const std::string& subject, std::string_view cause, const std::string& text);

  // On several threads, with its progress shown. The faults are added in the weights' order.
  void read_weights(const StoredModel& model,
                    const std::function<void(size_t index, Faults&)>& read);

  // Also where an interrupt is noticed.
  void show_progress(size_t done, size_t total) const;

  size_t examined = 0;
  std::string summary;  // if there is no fault; with nothing examined, why the check is skipped
  std::string fix;      // if there is one
  std::string reach;    // what a pass does not show
  bool judged = true;   // if not, the summary is only reported
  std::string doubt;    // why it cannot pass, though it found no fault

  Json to_json() const;

 private:
  const Recorder& recorder_;
  Json::Array faults_;
  std::map<std::string, size_t> counts_;
};

CheckpointCheck survey_check(const std::string& name, const std::string& description,
                             void (*observe)(const Inspected&, Survey&), int64_t revision = 1);

// Calls task(0) to task(count - 1) on as many threads as memory allows.
void read_in_parallel(size_t count, const std::function<void(size_t)>& task);

}  // namespace quantgate
