#include "core/random.hpp"

#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

namespace quantgate {

Random::Random(uint64_t seed, std::string_view purpose) : state_(seed) {
  for (const char c : purpose) {
    state_ = next() ^ static_cast<uint8_t>(c);
  }
}

uint64_t Random::next() {
  state_ += 0x9E3779B97F4A7C15;
  uint64_t z = state_;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
  return z ^ (z >> 31);
}

size_t Random::below(size_t limit) {
  return next() % limit;  // the bias is limit / 2^64
}

double Random::uniform() {
  return std::ldexp(static_cast<double>(next() >> 11), -53);
}

double Random::normal() {
  const double radius = std::sqrt(-2 * std::log(1 - uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

std::vector<size_t> Random::permutation(size_t size) {
  std::vector<size_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  for (size_t left = size; left > 1; --left) {
    std::swap(order[left - 1], order[below(left)]);
  }
  return order;
}

}  // namespace quantgate
