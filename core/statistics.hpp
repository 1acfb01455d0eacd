#pragma once

#include <cstddef>
#include <vector>

namespace quantgate {

struct Tally {
  size_t hits = 0;
  size_t trials = 0;
};

// The chance of at least this many hits when each trial hits with probability `rate`, in (0, 1).
double binomial_upper_tail(Tally seen, double rate);

struct Interval {
  double low = 0;
  double high = 1;
};

// The Clopper-Pearson interval of a rate, two-sided.
Interval rate_interval(Tally seen, double confidence = 0.95);

// The same, where each unit was tried `repeats` times. Those trials are not independent, so they do
// not narrow it.
Interval repeated_rate_interval(Tally seen, size_t repeats);

// NaN when there are no values.
double median(std::vector<double> values);

// Fisher's exact test, one-sided: the p-value for "the first rate is lower than the second".
double fisher_less(Tally first, Tally second);

}  // namespace quantgate
