#include "reference/gemm.hpp"

#include <algorithm>
#include <numeric>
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

std::vector<Gemm> GroupedGemm::groups() const {
  if (weights.empty() || counts.size() != weights.size() ||
      std::reduce(counts.begin(), counts.end()) * weights[0].columns != x.size()) {
    throw std::invalid_argument("the groups disagree with their weights or their rows");
  }
  std::vector<Gemm> all;
  const float* next = x.data();
  for (size_t group = 0; group < counts.size(); ++group) {
    if (const size_t size = counts[group] * weights[0].columns; size > 0) {
      all.push_back({weights[group], {next, next + size}, activations, activation_scale});
      next += size;
    }
  }
  return all;
}

std::vector<double> reference_output(const GroupedGemm& call, Precision precision) {
  std::vector<double> output;
  for (const Gemm& group : call.groups()) {
    std::ranges::copy(reference_output(group, precision), std::back_inserter(output));
  }
  return output;
}

}  // namespace quantgate
