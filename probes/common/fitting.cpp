#include "probes/common/fitting.hpp"

#include <fmt/core.h>

#include <cmath>

namespace quantgate {

double best_factor(const std::function<double(double)>& error) {
  double best = 0;  // in octaves
  double least = INFINITY;
  const auto consider = [&](double octaves) {
    if (const double found = error(std::exp2(octaves)); found < least) {
      least = found;
      best = octaves;
    }
  };
  for (int octaves = -4; octaves <= 4; ++octaves) {
    consider(octaves);
  }
  for (int halvings = 1; halvings <= 9; ++halvings) {
    const double from = best;
    consider(from - std::ldexp(1, -halvings));
    consider(from + std::ldexp(1, -halvings));
  }
  return std::exp2(best);
}

std::string off_by(const std::string& subject, double factor) {
  return fmt::format("{} {:.3g} times what they should be", subject, factor);
}

}  // namespace quantgate
