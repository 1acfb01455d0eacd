#include "core/statistics.hpp"

#include <algorithm>
#include <cmath>

namespace quantgate {
namespace {

double log_choose(size_t n, size_t k) {
  const auto log_factorial = [](size_t x) { return std::lgamma(static_cast<double>(x) + 1); };
  return log_factorial(n) - log_factorial(k) - log_factorial(n - k);
}

}  // namespace

double binomial_upper_tail(Tally seen, double rate) {
  double sum = 0;
  for (size_t k = seen.hits; k <= seen.trials; ++k) {
    sum += std::exp(log_choose(seen.trials, k) + static_cast<double>(k) * std::log(rate) +
                    static_cast<double>(seen.trials - k) * std::log1p(-rate));
  }
  return std::min(sum, 1.0);
}

double fisher_less(Tally first, Tally second) {
  const size_t hits = first.hits + second.hits;
  const double log_tables = log_choose(first.trials + second.trials, hits);
  double sum = 0;
  for (size_t k = hits - std::min(hits, second.trials); k <= first.hits; ++k) {
    sum += std::exp(log_choose(first.trials, k) + log_choose(second.trials, hits - k) - log_tables);
  }
  return std::min(sum, 1.0);
}

}  // namespace quantgate
