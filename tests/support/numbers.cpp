#include "tests/support/numbers.hpp"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/random.hpp"

namespace quantgate::test {

float golden_float(const Json& bits) {
  return std::bit_cast<float>(static_cast<uint32_t>(std::stoul(bits.text(), nullptr, 16)));
}

std::vector<float> golden_floats(const Json& list) {
  std::vector<float> values;
  for (const Json& bits : list.items()) {
    values.push_back(golden_float(bits));
  }
  EXPECT_FALSE(values.empty());
  return values;
}

std::vector<float> floats_of(const Json& list) {
  const std::vector<double> numbers = list.numbers();
  return {numbers.begin(), numbers.end()};
}

std::vector<float> gaussian(size_t count, uint64_t seed) {
  Random random(seed, "gaussian");
  std::vector<float> values(count);
  std::generate(values.begin(), values.end(), [&] { return static_cast<float>(random.normal()); });
  return values;
}

double largest_difference(const std::vector<double>& a, const std::vector<double>& b) {
  EXPECT_EQ(a.size(), b.size());
  double largest = a.empty() ? NAN : 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const double difference = std::abs(a[i] - b.at(i));
    largest = std::isnan(difference) ? difference : std::max(largest, difference);
  }
  return largest;
}

double relative_difference(const std::vector<double>& a, const std::vector<double>& b) {
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < b.size(); ++i) {
    error += std::pow(a.at(i) - b[i], 2);
    norm += std::pow(b[i], 2);
  }
  return std::sqrt(error / norm);
}

void on_every_simd_target(const std::function<void()>& test) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    test();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace quantgate::test
