#include "suites/reference_model/fingerprint.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace quantgate::reference_model {
namespace {

// A choice alone is read as a sample at this temperature. For small shifts any gives the same mean.
constexpr double choice_temperature = 0.7;
constexpr double least_weight = 1e-6;
constexpr int sweeps = 2000;

using Matrix = std::vector<std::vector<double>>;

double sum_of(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

Row weights_of(const ScoredToken& position) {
  if (position.is_listed) {
    return position.weights;
  }
  Row cold = position.reference;
  std::ranges::for_each(cold, [](double& logit) { logit /= choice_temperature; });
  Row weights = probabilities(position, cold);
  std::ranges::for_each(weights, [](double& one) { one = std::max(one, least_weight); });
  return weights;
}

Row response_of(const ScoredToken& position, const Row& logits, const Row& weights) {
  if (position.is_listed) {
    return shift_of(position, logits);
  }
  const size_t choice = std::ranges::max_element(logits) - logits.begin();
  Row response{};
  response.at(choice) = choice_temperature / weights.at(choice);
  return response;
}

// Minimises x'Ax/2 - b'x, one coordinate at a time.
std::vector<double> solve(const Matrix& a, const std::vector<double>& b,
                          const std::function<double(size_t, double)>& constrain) {
  std::vector<double> x(b.size());
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    for (size_t i = 0; i < x.size(); ++i) {
      const double rest = b[i] - std::inner_product(x.begin(), x.end(), a[i].begin(), 0.0);
      x[i] = a[i][i] > 0 ? constrain(i, x[i] + rest / a[i][i]) : 0;
    }
  }
  return x;
}

}  // namespace

FingerprintFit::FingerprintFit(const Sample& sample, ScoredTokens positions,
                               const std::vector<std::string>& twin, const std::string& stand_in)
    : sample_(sample), positions_(std::move(positions)) {
  for (const ScoredToken* position : positions_) {
    const Row weights = weights_of(*position);
    const Row logits = stand_in.empty() ? position->server : sample.logits(stand_in, *position);
    Row& seen = seen_.emplace_back(response_of(*position, logits, weights));
    for (const std::string& draw : twin) {
      const Row expected = response_of(*position, sample.logits(draw, *position), weights);
      for (size_t i = 0; i < candidates; ++i) {
        seen.at(i) -= expected.at(i) / static_cast<double>(twin.size());
      }
    }
    Row& roots = roots_.emplace_back();
    std::ranges::transform(weights, roots.begin(), [](double one) { return std::sqrt(one); });
    std::ranges::transform(seen, roots, seen.begin(), std::multiplies());
  }
}

const FingerprintFit::Shifts& FingerprintFit::shifts_of(const std::string& pass) const {
  Shifts& shifts = shifts_[pass];
  for (size_t at = shifts.size(); at < positions_.size(); ++at) {
    Row& shift =
        shifts.emplace_back(shift_of(*positions_[at], sample_.logits(pass, *positions_[at])));
    double mean = 0;
    for (size_t i = 0; i < candidates; ++i) {
      mean += roots_[at].at(i) * roots_[at].at(i) * shift.at(i);
    }
    for (size_t i = 0; i < candidates; ++i) {
      shift.at(i) = sample_.is_broken(pass) ? 0 : (shift.at(i) - mean) * roots_[at].at(i);
    }
  }
  return shifts;
}

std::vector<double> FingerprintFit::products(const Shifts& one, const Shifts& other) const {
  std::vector<double> terms;
  terms.reserve(positions_.size());
  for (size_t at = 0; at < positions_.size(); ++at) {
    terms.push_back(std::inner_product(one[at].begin(), one[at].end(), other[at].begin(), 0.0) /
                    static_cast<double>(2 * positions_.size()));
  }
  return terms;
}

Share FingerprintFit::alone(const std::string& pass) const {
  return together({{pass, true}}).front();
}

std::vector<Share> FingerprintFit::together(const std::vector<Fingerprint>& prints) const {
  const size_t count = prints.size();
  Matrix gram(count, std::vector<double>(count));
  std::vector<double> along(count);
  for (size_t i = 0; i < count; ++i) {
    along[i] = sum_of(products(shifts_of(prints[i].pass), seen_));
    for (size_t j = 0; j <= i; ++j) {
      gram[i][j] = gram[j][i] =
          sum_of(products(shifts_of(prints[i].pass), shifts_of(prints[j].pass)));
    }
  }
  const std::vector<double> fitted = solve(gram, along, [&](size_t i, double value) {
    return prints[i].has_either_sign ? value : std::max(value, 0.0);
  });
  Shifts left = seen_;
  for (size_t i = 0; i < count; ++i) {
    const Shifts& shifts = shifts_of(prints[i].pass);
    for (size_t at = 0; at < left.size(); ++at) {
      std::ranges::transform(left[at], shifts[at], left[at].begin(),
                             [&](double seen, double own) { return seen - fitted[i] * own; });
    }
  }
  Matrix scores;
  for (const Fingerprint& print : prints) {
    scores.push_back(products(shifts_of(print.pass), left));
  }
  std::vector<Share> shares;
  for (size_t i = 0; i < count; ++i) {
    // Its row of the inverse, among itself and those that are in the fit.
    std::vector<double> unit(count);
    unit[i] = 1;
    const std::vector<double> inverse = solve(
        gram, unit, [&](size_t j, double value) { return j == i || fitted[j] != 0 ? value : 0; });
    std::vector<double> influence(scores[i].size());
    for (size_t j = 0; j < count; ++j) {
      for (size_t at = 0; at < influence.size(); ++at) {
        influence[at] += inverse[j] * scores[j][at];
      }
    }
    shares.push_back({fitted[i], error_of_sum(positions_, influence), gram[i][i]});
  }
  return shares;
}

double FingerprintFit::lead(const std::string& first, const std::string& second) const {
  std::vector<double> gains;
  for (const auto& [pass, sign] : {std::pair{first, 1}, {second, -1}}) {
    const double share = alone(pass).value;
    const std::vector<double> along = products(shifts_of(pass), seen_);
    const std::vector<double> own = products(shifts_of(pass), shifts_of(pass));
    gains.resize(own.size());
    for (size_t at = 0; at < own.size(); ++at) {
      gains[at] += sign * share * (2 * along[at] - share * own[at]);
    }
  }
  const double error = error_of_sum(positions_, gains);
  return error > 0 ? sum_of(gains) / error : 0;
}

}  // namespace quantgate::reference_model
