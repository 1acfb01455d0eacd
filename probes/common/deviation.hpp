#pragma once

#include <cmath>
#include <span>
#include <string_view>

#include "core/json.hpp"
#include "probes/common/kernel_output.hpp"

namespace quantgate {

// A kernel may be this many times as far from the truth as the BF16 reference is.
// docs/measurements.md says how close healthy ones come.
inline constexpr double allowed_multiple = 3;
inline constexpr std::string_view multiple_source =
    "3 times the BF16 reference's own error, on the same bytes";

// The rel-L2 of rounding Gaussian values to BF16 once.
inline constexpr double bf16_rounding = 0.00166;
inline constexpr double e4m3_rounding = 16 * bf16_rounding;  // it has 4 bits fewer

inline constexpr std::string_view fp8_multiple_source =
    "3 times the error of rounding to E4M3, as FP8 queries mean FP8 softmax weights";

// The FP64 and BF16 references' results for one call.
struct Expected {
  std::vector<double> truth;
  std::vector<std::vector<double>> rounded;  // where there are several, the worst counts

  // Adds a result that is off by this rel-L2 everywhere.
  void allow_for(double error) {
    std::ranges::for_each(rounded.emplace_back(truth), [&](double& x) { x *= 1 + error; });
  }
};

// How far an output is from the truth, in rel-L2, beside how far the BF16 reference is.
struct Deviation {
  struct Part {
    double error;
    double yardstick;
    size_t at = 0;

    // The reference may be exact by luck, which no kernel can be held to.
    double bound() const { return allowed_multiple * std::max(yardstick, bf16_rounding); }
  };

  Part whole;
  Part worst_row;  // one head of one token, at row * heads + head
  Part worst_head;

  // The largest error over its bound: infinite for NaN.
  double excess() const;
  bool within_bounds() const { return excess() <= 1; }
};

Deviation deviation_of(std::span<const float> output, const Expected& expected,
                       const OutputShape& shape);

Json to_json(const Deviation& deviation);
Deviation deviation_from_json(const Json& json);

// |actual - truth| / |truth|
template <class A, class B>
double distance(const A& actual, const B& truth) {
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < truth.size(); ++i) {
    const double wanted = truth[i];
    error += (actual[i] - wanted) * (actual[i] - wanted);
    norm += wanted * wanted;
  }
  return std::sqrt(error / norm);
}

// The factor that brings `truth` closest to `actual`.
template <class A, class B>
double gain_of(const A& actual, const B& truth) {
  double product = 0;
  double norm = 0;
  for (size_t i = 0; i < truth.size(); ++i) {
    const double wanted = truth[i];
    product += actual[i] * wanted;
    norm += wanted * wanted;
  }
  return product / norm;
}

}  // namespace quantgate
