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

// The same on operands that are dequantized already.
std::vector<double> multiply(std::vector<float> x, std::vector<float> weights, size_t columns,
                             Precision precision);

}  // namespace quantgate
