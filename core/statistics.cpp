#include "core/statistics.hpp"

#include <algorithm>
#include <cmath>

namespace quantgate {
namespace {

double log_choose(size_t n, size_t k) {
  const auto log_factorial = [](size_t x) { return std::lgamma(static_cast<double>(x) + 1); };
  return log_factorial(n) - log_factorial(k) - log_factorial(n - k);
}

// The rate at which at least `seen.hits` hits have this chance.
double rate_with_upper_tail(Tally seen, double chance) {
  Interval bracket;
  for (int step = 0; step < 50; ++step) {
    const double middle = (bracket.low + bracket.high) / 2;
    (binomial_upper_tail(seen, middle) < chance ? bracket.low : bracket.high) = middle;
  }
  return bracket.low;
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

Interval rate_interval(Tally seen, double confidence) {
  const double tail = (1 - confidence) / 2;
  const Tally misses{seen.trials - seen.hits, seen.trials};
  return {seen.hits == 0 ? 0 : rate_with_upper_tail(seen, tail),
          misses.hits == 0 ? 1 : 1 - rate_with_upper_tail(misses, tail)};
}

Interval repeated_rate_interval(Tally seen, size_t repeats) {
  const size_t each = std::max<size_t>(repeats, 1);
  const size_t units = seen.trials / each;
  return {rate_interval({seen.hits / each, units}).low,
          rate_interval({std::min((seen.hits + each - 1) / each, units), units}).high};
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values.empty() ? NAN : (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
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
