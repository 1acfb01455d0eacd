#pragma once

#include <string>
#include <vector>

#include "core/record.hpp"

namespace quantgate {

// Rates of which more is better, prompt by prompt.
struct Rates {
  std::vector<double> baseline;
  std::vector<double> candidate;

  void add(double was, double is) {
    if (was > 0 && is >= 0) {
      baseline.push_back(was);
      candidate.push_back(is);
    }
  }
};

// Adds to `judgement` how much of the baseline's rate is kept. It fails if more than `margin` is
// shown to be lost, and is inconclusive if that is only suggested. Returns this rate's own verdict:
// also `pass` where less is shown to be lost, and `skipped` where too few were compared.
Verdict hold_to_margin(Judgement& judgement, const std::string& what, const Rates& rates,
                       double margin, double level);

}  // namespace quantgate
