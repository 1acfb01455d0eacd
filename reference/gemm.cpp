#include "reference/gemm.hpp"

#include <algorithm>
#include <stdexcept>

#include "core/parallel.hpp"
#include "reference/squared_error.hpp"

namespace quantgate {

std::vector<double> multiply(std::vector<float> x, std::vector<float> weights, size_t columns,
                             Precision precision) {
  if (columns == 0 || x.size() % columns != 0 || weights.size() % columns != 0) {
    throw std::invalid_argument("the operands of a product must hold whole rows");
  }
  constexpr size_t worth_a_thread = 1 << 22;  // products
  x = rounded(std::move(x), precision);
  weights = rounded(std::move(weights), precision);
  const size_t tokens = x.size() / columns;
  const size_t rows = weights.size() / columns;
  std::vector<double> y(tokens * rows);
  const size_t threads = std::min(available_threads(), 1 + x.size() * rows / worth_a_thread);
  parallel_for(tokens, threads, [&](size_t token) {
    for (size_t row = 0; row < rows; ++row) {
      y[token * rows + row] = rounded(
          dot({&x[token * columns], columns}, {&weights[row * columns], columns}), precision);
    }
  });
  return y;
}

std::vector<double> reference_output(const Gemm& call, Precision precision) {
  const size_t columns = call.weights.columns;
  return multiply(call.activations.apply(call.x, columns, call.activation_scale),
                  call.weights.read(), columns, precision);
}

}  // namespace quantgate
