#pragma once

#include <map>
#include <optional>
#include <vector>

#include "core/record.hpp"
#include "core/statistics.hpp"
#include "suites/detector/symptom.hpp"
#include "suites/seen.hpp"

// How a set of replies turned out, and when that is a fault.
namespace quantgate {

// The chance of a false alarm that each statistical test allows itself.
inline constexpr double significance = 0.01;

// Under this, a result is worth more trials, and is no pass.
inline constexpr double suspicion = 0.1;

// A healthy model loops or says nothing now and then, more so when greedy. A lone audit has no
// baseline to learn the rate from, so it fails only a rate shown to be above this one.
inline constexpr double tolerated_rate = 0.1;

// That, or the user's --max-loop-rate.
double loop_limit(const Seen& seen);

// The most bad replies out of `replies` that do not show a higher rate.
size_t most_tolerated(size_t replies, double rate = tolerated_rate, double level = significance);

// "3 of 20 (95% interval 3% to 38%)"
std::string with_interval(Tally tally);

// A loop, or a stop with nothing usable.
bool is_breakdown(Ending ending);

class Census {
 public:
  Census() = default;
  explicit Census(const std::vector<Exchange>& exchanges);

  // Fillers are passed over.
  Ending add(const Exchange& exchange);

  size_t replies() const { return replies_; }
  size_t count(Ending ending) const { return counts_.contains(ending) ? counts_.at(ending) : 0; }
  size_t count(bool (*is_of_kind)(Ending)) const;

  // Where any reply did what no healthy model does, or too many are `bad`.
  std::optional<Judgement> fault(bool (*bad)(Ending), double limit) const;

  // "one shows token flood from byte 0 of the answer: ..."
  std::string example() const;

  // Counts of each ending as metrics and as a table, and the worst reply as evidence.
  void add_details(Judgement& judgement) const;

 private:
  std::map<Ending, size_t> counts_;
  size_t replies_ = 0;
  Symptom worst_;
  std::string worst_key_;
};

// For a check whose subject is the rate itself. `advice` says how to get more replies.
Judgement judge_rate(const Census& census, bool (*bad)(Ending), double limit, const char* advice);

// For a check whose easy control went wrong, as `what` says. A weak model and a broken stack look
// alike, unless the replies loop or are garbage.
Judgement judge_failed_control(const std::vector<Exchange>& controls, const std::string& what);

}  // namespace quantgate
