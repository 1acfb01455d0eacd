#pragma once

#include <span>
#include <vector>

#include "reference/precision.hpp"
#include "reference/weights.hpp"

namespace quantgate {

// One call of a scaled GEMM: y = x W^T.
struct Gemm {
  Weights weights;
  std::vector<float> x;  // [tokens, weights.columns]
  ActivationFormat activations;
  float activation_scale = 1;  // their global scale, which multiplies

  size_t tokens() const { return x.size() / weights.columns; }
};

// [tokens, weights.rows]. In BF16, both operands and the output are rounded.
std::vector<double> reference_output(const Gemm& call, Precision precision);

// One call of a grouped GEMM: the first counts[0] rows of x meet weights[0], and so on.
struct GroupedGemm {
  std::vector<Weights> weights;  // all of one shape and format
  std::vector<size_t> counts;    // which may be 0
  std::vector<float> x;
  ActivationFormat activations;
  float activation_scale = 1;

  size_t tokens() const { return x.size() / weights.at(0).columns; }

  // Those that have rows, in order. Throws std::invalid_argument if the sizes disagree.
  std::vector<Gemm> groups() const;
};

std::vector<double> reference_output(const GroupedGemm& call, Precision precision);

// A product of operands that are dequantized already.
std::vector<double> multiply(std::vector<float> x, std::vector<float> weights, size_t columns,
                             Precision precision);

}  // namespace quantgate
