#pragma once

#include "probes/common/comparison.hpp"
#include "probes/common/inputs.hpp"

// Making calls of a GEMM.
namespace quantgate {

struct GemmSizes {
  size_t tokens;
  size_t rows;
  size_t columns;
  Input input = Input::gaussian;
};

Gemm call_on(const GemmConventions& conventions, size_t rows, const std::vector<float>& weights,
             std::vector<float> x);
Gemm random_call(const GemmConventions& conventions, const GemmSizes& sizes, Random& random);

// Every `stride`th column of the weights as the kernel has them, row by row. One-hot activations
// give them back.
std::vector<float> read_weights(KernelBackend& backend, const GemmConventions& conventions,
                                const Weights& weights, size_t stride, float activation_scale = 1);

}  // namespace quantgate
