#include "probes/gemm/calls.hpp"

#include "probes/common/kernel_output.hpp"

namespace quantgate {

Gemm call_on(const GemmConventions& conventions, size_t rows, const std::vector<float>& weights,
             std::vector<float> x) {
  Gemm call{{conventions.weights, rows, weights.size() / rows},
            std::move(x),
            conventions.activations,
            has_global_scale(conventions.activations) ? 0.3F : 1};
  call.weights.write(weights);
  avoid_ties(call.x, call.weights.columns, call.activations, call.activation_scale);
  return call;
}

Gemm random_call(const GemmConventions& conventions, const GemmSizes& sizes, Random& random) {
  const size_t columns = in_whole_groups(sizes.columns, conventions.activations);
  const size_t rows = round_up(sizes.rows, conventions.row_multiple);
  const std::vector<float> weights = draw(random, rows * columns, 0.05F, sizes.input, columns);
  return call_on(conventions, rows, weights,
                 draw(random, sizes.tokens * columns, 1, sizes.input, columns));
}

std::vector<float> read_weights(KernelBackend& backend, const GemmConventions& conventions,
                                const Weights& weights, size_t stride, float activation_scale) {
  const size_t count = weights.columns / stride;
  const float one = exact_activation(conventions.activations) * activation_scale;
  Gemm call{weights, std::vector<float>(count * weights.columns), conventions.activations,
            activation_scale};
  for (size_t i = 0; i < count; ++i) {
    call.x[i * weights.columns + i * stride] = one;
  }
  const std::vector<float> output = run_kernel(backend, call).values;
  std::vector<float> read(output.size());
  for (size_t column = 0; column < count; ++column) {
    for (size_t row = 0; row < weights.rows; ++row) {
      read[row * count + column] = output[column * weights.rows + row] / one;
    }
  }
  return read;
}

}  // namespace quantgate
