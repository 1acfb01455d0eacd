#pragma once

#include <cstddef>
#include <vector>

#include "core/statistics.hpp"

// Tests of a candidate against a baseline that had the same prompts.
namespace quantgate {

struct Flips {
  size_t worse = 0;   // only the baseline passed
  size_t better = 0;  // only the candidate did
  size_t pairs = 0;

  // The candidate's rate less the baseline's.
  double difference() const;
};

// McNemar's exact test, one-sided: the p-value for "the candidate is worse".
double mcnemar_worse(Flips flips);

// Evidence for the same that may be looked at after every pair: where the candidate is no worse, it
// ever reaches 1/a with a chance of a at most.
double e_value_worse(Flips flips);

// Tango's score for "the difference is this", and the two-sided interval that follows from it.
double tango_score(Flips flips, double difference);
Interval tango_interval(Flips flips, double confidence = 0.95);

// The chance that McNemar's test at `level` sees a `drop`, where a share `noise` of the pairs flips
// each way by chance; and the least drop that it sees 4 times in 5, which is 1 if there is none.
double mcnemar_power(size_t pairs, double noise, double drop, double level);
double detectable_drop(size_t pairs, double noise, double level);

// Holm's adjusted p-values, in the same order.
std::vector<double> holm(const std::vector<double>& p_values);

// One sum over another, where each independent unit adds to both. Its error is that of its
// logarithm, by the delta method, which suits terms that are skewed.
class Ratio {
 public:
  Ratio() = default;
  Ratio(const std::vector<double>& over, const std::vector<double>& under);

  // This one over an independent one.
  Ratio against(const Ratio& other) const;

  bool exists() const { return units_ >= 2; }
  double value() const { return value_; }

  // One-sided bounds, each wrong with the chance `tail`. With no ratio they exclude nothing.
  double low(double tail) const;
  double high(double tail) const;

  // How many times more units would put `bound` outside the interval, if the value stays.
  double growth_to_decide(double bound, double tail) const;

 private:
  double value_ = 0;
  double log_error_ = 0;
  size_t units_ = 0;
};

}  // namespace quantgate
