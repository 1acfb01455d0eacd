#pragma once

#include <map>
#include <optional>
#include <vector>

#include "core/record.hpp"
#include "core/statistics.hpp"
#include "suites/common/alarm_budget.hpp"
#include "suites/common/check_results.hpp"
#include "suites/detector/symptom.hpp"

// How a set of replies turned out, and when that is a fault.
namespace quantgate {

// A healthy model loops or says nothing now and then, more so when greedy. A lone audit has no
// baseline to learn the rate from, so it holds the rate to this one.
inline constexpr double tolerated_rate = 0.1;

// A loop, or a stop with nothing usable.
bool is_breakdown(Ending ending);

struct RateLimit {
  double rate;
  double level;  // from the check's AlarmShare
  bool (*is_bad)(Ending) = is_breakdown;
  bool one_flood_fails = true;  // else what no healthy model does is only no pass
};

// With that rate, or the user's --max-loop-rate.
RateLimit loop_limit(const CheckResults& results, double level);

// The most bad trials out of `trials` that do not show a higher rate.
size_t most_tolerated(size_t trials, const RateLimit& limit);

// A pass where the rate seen is within the limit, a fail where it is shown to be over it, and else
// inconclusive. `independent` is the same tally in trials that do not depend on each other.
Verdict verdict_on_rate(Tally observed, const RateLimit& limit,
                        std::optional<Tally> independent = std::nullopt);

// "3 of 20 (95% interval 3% to 38%)"
std::string with_interval(Tally tally);

class EndingCounts {
 public:
  EndingCounts() = default;
  explicit EndingCounts(const std::vector<Exchange>& exchanges);

  // Fillers are passed over. Replies to one question tend to break down together, so they are one
  // trial. With no `trial` named, those are the replies to one code, or to one prompt and seed.
  Ending add(const Exchange& exchange, const std::string& trial = "");
  void add(const Symptom& symptom, const std::string& key, const std::string& trial);

  size_t replies() const { return replies_; }
  size_t count(Ending ending) const { return counts_.contains(ending) ? counts_.at(ending) : 0; }
  size_t count(bool (*is_of_kind)(Ending)) const;

  Verdict verdict(const RateLimit& limit) const;

  // Where that is a fail.
  std::optional<Judgement> fault(const RateLimit& limit) const;

  // Makes a judgement no better than that verdict. `advice` says how to get more replies.
  void hold(Judgement& judgement, const RateLimit& limit, std::string_view advice) const;

  // "one shows token flood from byte 0 of the answer: ..."
  std::string example() const;

  // Counts of each ending as metrics and as a table, and the worst reply as evidence.
  void add_details(Judgement& judgement) const;

 private:
  Tally independent(const RateLimit& limit) const;

  std::map<Ending, size_t> counts_;
  std::map<std::string, std::vector<Ending>> by_trial_;
  size_t replies_ = 0;
  Symptom worst_;
  std::string worst_key_;
};

// For a check whose subject is the rate itself. Throws DataError if it would not fail, and has
// fewer replies than `planned`.
Judgement judge_rate(const EndingCounts& ending_counts, const RateLimit& limit, size_t planned,
                     std::string_view advice);

// What a check with another subject holds its replies to. It may look once before the end.
RateLimit watch_limit(const CheckResults& results);

// Whether its replies so far break down too often to pass, and are too few to fail.
bool watch_is_in_doubt(const CheckResults& results);

// For a check whose easy task went wrong, as `what` says. A weak model and a broken stack look
// alike.
Judgement judge_failed_easy_task(const std::vector<Exchange>& easy_replies,
                                 const std::string& what);

}  // namespace quantgate
