#include "suites/reference_model/distance.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/distributions.hpp"

namespace quantgate::reference_model {
namespace {

constexpr double largest_shift = 3;
constexpr double largest_kl = 10;
constexpr size_t least_answers = 4;

// For the order of sums, and for what kernels keep in 16 bits. BF16 throughout costs about this.
constexpr double arithmetic_allowance = 0.002;

void centre(const ScoredToken& position, Row& row) {
  const double mean = std::inner_product(row.begin(), row.end(), position.weights.begin(), 0.0);
  std::ranges::for_each(row, [&](double& value) { value -= mean; });
}

double margin_of(const Row& from, const Row& to) {
  const size_t choice = std::ranges::max_element(to) - to.begin();
  return std::min(std::ranges::max(from) - from.at(choice), largest_shift);
}

// The sums add up to 0.
template <class Group>
double error_of_groups(const std::map<Group, double>& sums) {
  const auto count = static_cast<double>(sums.size());
  double squares = 0;
  for (const auto& [group, sum] : sums) {
    squares += sum * sum;
  }
  return count > 1 ? std::sqrt(squares * count / (count - 1)) : HUGE_VAL;
}

}  // namespace

double error_of_sum(const ScoredTokens& positions, const std::vector<double>& terms) {
  // Answers differ in length, which alone is no error.
  const double mean = std::reduce(terms.begin(), terms.end()) / static_cast<double>(terms.size());
  std::map<size_t, double> by_block;
  std::map<const ServedAnswer*, double> by_answer;
  for (size_t at = 0; at < terms.size(); ++at) {
    by_block[positions[at]->block] += terms[at] - mean;
    by_answer[positions[at]->answer] += terms[at] - mean;
  }
  return std::max(error_of_groups(by_block),
                  by_answer.size() < least_answers ? 0 : error_of_groups(by_answer));
}

Row shift_of(const ScoredToken& position, const Row& logits) {
  Row shift{};
  std::ranges::transform(logits, position.reference, shift.begin(), std::minus());
  centre(position, shift);
  std::ranges::for_each(shift,
                        [](double& one) { one = std::clamp(one, -largest_shift, largest_shift); });
  centre(position, shift);
  return shift;
}

double distance_of(const ScoredToken& position, const Row& logits) {
  if (!position.is_listed) {
    return margin_of(position.reference, logits);
  }
  const Row shift = shift_of(position, logits);
  double sum = 0;
  for (size_t i = 0; i < candidates; ++i) {
    sum += position.weights.at(i) * shift.at(i) * shift.at(i) / 2;
  }
  return sum;
}

Row probabilities(const ScoredToken& position, const Row& logits) {
  const double best = std::ranges::max(logits);
  Row row{};
  for (size_t i = 0; i < candidates; ++i) {
    row.at(i) = position.weights.at(i) > 0 ? std::exp(std::max(logits.at(i) - best, -50.0)) : 0;
  }
  const double sum = std::reduce(row.begin(), row.end());
  std::ranges::for_each(row, [&](double& one) { one /= sum; });
  return row;
}

double kl_of(const ScoredToken& position, const Row& from, const Row& to) {
  if (!position.is_listed) {
    return margin_of(from, to);
  }
  const Row p = probabilities(position, from);
  const Row q = probabilities(position, to);
  double sum = 0;
  for (size_t i = 0; i < candidates; ++i) {
    sum += p.at(i) > 0 ? p.at(i) * std::log(p.at(i) / q.at(i)) : 0;
  }
  return std::min(sum, largest_kl);
}

Distances::Distances(const Sample& sample, const ScoredTokens& positions,
                     const std::vector<std::string>& draws)
    : tokens(positions.size()) {
  const double each = 1.0 / static_cast<double>(std::max<size_t>(tokens, 1));
  std::set<size_t> seen_blocks;
  std::vector<std::pair<double, double>> pairs;
  for (const ScoredToken* position : positions) {
    const double own = each * distance_of(*position, position->server);
    double twins = 0;
    for (const std::string& draw : draws) {
      const Row logits = sample.logits(draw, *position);
      const double share = each / static_cast<double>(draws.size());
      twins += share * distance_of(*position, logits);
      twin_kl += share * kl_of(*position, position->reference, logits);
    }
    server += own;
    twin += twins;
    server_kl += each * kl_of(*position, position->reference, position->server);
    seen_blocks.insert(position->block);
    pairs.emplace_back(own + each * arithmetic_allowance, twins + each * arithmetic_allowance);
  }
  blocks = seen_blocks.size();
  ratio = (server + arithmetic_allowance) / (twin + arithmetic_allowance);
  std::vector<double> terms;
  std::ranges::transform(pairs, std::back_inserter(terms), [&](const auto& pair) {
    return pair.first / (server + arithmetic_allowance) -
           pair.second / (twin + arithmetic_allowance);
  });
  log_error = error_of_sum(positions, terms);
}

double Distances::low(double tail) const {
  return ratio * ratio / high(tail);
}

double Distances::high(double tail) const {
  return blocks < 3
             ? HUGE_VAL
             : ratio * std::exp(log_error * student_bound(tail, static_cast<double>(blocks - 1)));
}

}  // namespace quantgate::reference_model
