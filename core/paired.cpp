#include "core/paired.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>

#include "core/distributions.hpp"

namespace quantgate {
namespace {

double real(size_t count) {
  return static_cast<double>(count);
}

// Where `is_past`, which is false at `low` and true at `high`, changes.
double bisect(double low, double high, int steps, const std::function<bool(double)>& is_past) {
  for (int step = 0; step < steps; ++step) {
    const double middle = (low + high) / 2;
    (is_past(middle) ? high : low) = middle;
  }
  return (low + high) / 2;
}

}  // namespace

double Flips::difference() const {
  return (real(better) - real(worse)) / real(std::max<size_t>(pairs, 1));
}

double mcnemar_worse(Flips flips) {
  return binomial_tail(real(flips.worse), real(flips.worse + flips.better), 0.5);
}

double e_value_worse(Flips flips) {
  constexpr std::array bets = {0.6, 0.7, 0.8, 0.9, 0.99};
  double sum = 0;
  for (const double bet : bets) {
    sum += std::exp(real(flips.worse) * std::log(2 * bet) +
                    real(flips.better) * std::log(2 - 2 * bet));
  }
  return sum / bets.size();
}

double tango_score(Flips flips, double difference) {
  const double b = real(flips.worse);
  const double c = real(flips.better);
  const double n = real(flips.pairs);
  const double linear = -b - c + (2 * n - c + b) * difference;
  const double constant = -b * difference * (1 - difference);
  const double q =
      (std::sqrt(std::max(linear * linear - 8 * n * constant, 0.0)) - linear) / (4 * n);
  const double excess = c - b - n * difference;
  return excess == 0
             ? 0
             : excess / std::sqrt(std::max(n * (2 * q + difference * (1 - difference)), 0.0));
}

Interval tango_interval(Flips flips, double confidence) {
  const double z = normal_bound((1 - confidence) / 2);
  const double seen = flips.difference();
  return {bisect(-1, seen, 50, [&](double d) { return tango_score(flips, d) < z; }),
          bisect(seen, 1, 50, [&](double d) { return tango_score(flips, d) < -z; })};
}

double mcnemar_power(size_t pairs, double noise, double drop, double level) {
  const double flipping = std::min(2 * noise + drop, 1.0);
  const double share_worse = flipping > 0 ? std::min((noise + drop) / flipping, 1.0) : 0;
  const double mean = flipping * real(pairs);
  const double reach = 8 * std::sqrt(mean) + 8;  // other counts of flips have no weight
  const auto first = static_cast<size_t>(std::max(mean - reach, 0.0));
  double power = 0;
  size_t needed = first / 2;
  for (size_t flipped = first; flipped <= pairs && real(flipped) <= mean + reach; ++flipped) {
    while (needed <= flipped && mcnemar_worse({needed, flipped - needed}) > level * (1 + 1e-9)) {
      ++needed;
    }
    if (needed <= flipped) {
      power += binomial_mass(real(flipped), real(pairs), flipping) *
               binomial_tail(real(needed), real(flipped), share_worse);
    }
  }
  return power;
}

double detectable_drop(size_t pairs, double noise, double level) {
  const auto is_seen = [&](double drop) { return mcnemar_power(pairs, noise, drop, level) >= 0.8; };
  const double most = std::max(1 - 2 * noise, 0.0);
  return is_seen(most) ? bisect(0, most, 32, is_seen) : 1;
}

std::vector<double> holm(const std::vector<double>& p_values) {
  std::vector<size_t> order(p_values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return p_values[i]; });
  std::vector<double> adjusted(p_values.size());
  double so_far = 0;
  for (size_t rank = 0; rank < order.size(); ++rank) {
    so_far = std::max(so_far, real(order.size() - rank) * p_values[order[rank]]);
    adjusted[order[rank]] = std::min(so_far, 1.0);
  }
  return adjusted;
}

Ratio::Ratio(const std::vector<double>& over, const std::vector<double>& under) {
  const double top = std::accumulate(over.begin(), over.end(), 0.0);
  const double bottom = std::accumulate(under.begin(), under.end(), 0.0);
  if (over.size() < 2 || !(top >= 0 && bottom > 0)) {
    return;
  }
  units_ = over.size();
  value_ = top / bottom;
  double squares = 0;
  for (size_t i = 0; top > 0 && i < units_; ++i) {
    squares += std::pow(over[i] / top - under[i] / bottom, 2);
  }
  log_error_ = std::sqrt(squares * real(units_) / real(units_ - 1));
}

Ratio Ratio::against(const Ratio& other) const {
  Ratio ratio;
  if (exists() && other.exists() && other.value_ > 0) {
    ratio.value_ = value_ / other.value_;
    ratio.log_error_ = std::hypot(log_error_, other.log_error_);
    ratio.units_ = std::min(units_, other.units_);
  }
  return ratio;
}

double Ratio::low(double tail) const {
  return exists() ? value_ * std::exp(-student_bound(tail, real(units_ - 1)) * log_error_) : 0;
}

double Ratio::high(double tail) const {
  return exists() ? value_ * std::exp(student_bound(tail, real(units_ - 1)) * log_error_)
                  : INFINITY;
}

double Ratio::growth_to_decide(double bound, double tail) const {
  return exists() ? std::pow(std::log(high(tail) / value_) / std::log(value_ / bound), 2)
                  : INFINITY;
}

}  // namespace quantgate
