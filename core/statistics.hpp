#pragma once

#include <cstddef>

namespace quantgate {

struct Tally {
  size_t hits = 0;
  size_t trials = 0;
};

// The chance of at least this many hits when each trial hits with probability `rate`, in (0, 1).
double binomial_upper_tail(Tally seen, double rate);

// Fisher's exact test, one-sided: the p-value for "the first rate is lower than the second".
double fisher_less(Tally first, Tally second);

}  // namespace quantgate
