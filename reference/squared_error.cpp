#include "reference/squared_error.hpp"

#include <Eigen/Core>
#include <array>
#include <cmath>
#include <numeric>
#include <stdexcept>

namespace quantgate {
namespace {

auto as_doubles(std::span<const float> values) {
  const auto size = static_cast<Eigen::Index>(values.size());
  return Eigen::Map<const Eigen::VectorXf>(values.data(), size).cast<double>();
}

}  // namespace

double dot(std::span<const float> a, std::span<const float> b) {
  if (a.size() != b.size()) {
    throw std::invalid_argument("vectors of different sizes have no dot product");
  }
  // Separate sums, so that the compiler may keep them in vector lanes.
  std::array<double, 8> sums{};
  const size_t whole = a.size() - a.size() % sums.size();
  for (size_t i = 0; i < whole; i += sums.size()) {
    for (size_t lane = 0; lane < sums.size(); ++lane) {
      sums[lane] += static_cast<double>(a[i + lane]) * b[i + lane];
    }
  }
  return std::accumulate(sums.begin(), sums.end(),
                         as_doubles(a.subspan(whole)).dot(as_doubles(b.subspan(whole))));
}

double squared_norm(std::span<const float> values) {
  return as_doubles(values).squaredNorm();
}

double squared_error(std::span<const float> actual, std::span<const float> expected) {
  if (actual.size() != expected.size()) {
    throw std::invalid_argument("tensors of different sizes have no distance");
  }
  return (as_doubles(actual) - as_doubles(expected)).squaredNorm();
}

double rel_l2(std::span<const float> actual, std::span<const float> expected) {
  return std::sqrt(squared_error(actual, expected) / squared_norm(expected));
}

}  // namespace quantgate
