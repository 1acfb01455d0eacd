#include "reference/squared_error.hpp"

#include <Eigen/Core>
#include <cmath>
#include <stdexcept>

namespace quantgate {
namespace {

auto as_doubles(std::span<const float> values) {
  const auto size = static_cast<Eigen::Index>(values.size());
  return Eigen::Map<const Eigen::VectorXf>(values.data(), size).cast<double>();
}

}  // namespace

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
