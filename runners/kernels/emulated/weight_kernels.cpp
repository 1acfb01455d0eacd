#include <algorithm>
#include <cmath>

#include "runners/kernels/emulated/kernels.hpp"

namespace quantgate {
namespace {

std::vector<float> project(const Weights& weights, std::vector<float> x,
                           const ActivationFormat& activations, float global,
                           const Arithmetic& arithmetic) {
  const size_t columns = weights.columns;
  x = quantize_activations(activations, std::move(x), columns, global, arithmetic);
  const std::vector<float> values = operand(weights.read(), arithmetic);
  std::vector<float> y(x.size() / columns * weights.rows);
  for (size_t i = 0; i < y.size(); ++i) {
    y[i] = sum_of_products(&x[i / weights.rows * columns], &values[i % weights.rows * columns],
                           columns, arithmetic);
  }
  return y;
}

// Adds an expert's output for each token whose weight is not zero.
void add_expert(const Moe& call, const Expert& expert, const std::vector<float>& weights,
                bool weigh_input, const Arithmetic& arithmetic, std::vector<float>& y) {
  const size_t hidden = call.hidden();
  const size_t inner = expert.down.columns;
  std::vector<size_t> tokens;
  std::vector<float> x;
  for (size_t token = 0; token < weights.size(); ++token) {
    if (weights[token] != 0) {
      tokens.push_back(token);
      for (const float value : call.x_of(token)) {
        x.push_back(weigh_input ? round_to_bf16(value * weights[token]) : value);
      }
    }
  }
  if (tokens.empty()) {
    return;
  }
  const std::vector<float> both = operand(
      project(expert.gate_up, x, call.activations, call.input_scale, arithmetic), arithmetic);
  std::vector<float> h(tokens.size() * inner);
  for (size_t i = 0; i < h.size(); ++i) {
    const float* pair = &both[i / inner * 2 * inner + i % inner];
    h[i] = round_to_bf16(static_cast<float>(
        call.swiglu(pair[call.up_first ? inner : 0], pair[call.up_first ? 0 : inner])));
  }
  const std::vector<float> out =
      operand(project(expert.down, h, call.activations, call.inner_scale, arithmetic), arithmetic);
  for (size_t i = 0; i < out.size(); ++i) {
    y[tokens[i / hidden] * hidden + i % hidden] +=
        out[i] * (weigh_input ? 1 : weights[tokens[i / hidden]]);
  }
}

}  // namespace

void emulate(const Gemm& call, const Arithmetic& arithmetic, std::span<float> output) {
  std::ranges::transform(
      project(call.weights, call.x, call.activations, call.activation_scale, arithmetic),
      output.begin(), round_to_bf16);
}

void emulate(const GroupedGemm& call, const Arithmetic& arithmetic, std::span<float> output) {
  for (const Gemm& group : call.groups()) {
    emulate(group, arithmetic, output);
    output = output.subspan(group.tokens() * group.weights.rows);
  }
}

void emulate(const Moe& call, const Arithmetic& arithmetic, std::span<float> output) {
  std::vector<std::vector<float>> weights(call.experts.size(), std::vector<float>(call.tokens()));
  std::vector<float> shared_weights(call.tokens(), 1);
  for (size_t token = 0; token < call.tokens(); ++token) {
    for (const auto [expert, weight] : route(call.routing, call.logits_of(token)).choices) {
      weights[expert][token] = static_cast<float>(weight);
    }
    if (!call.shared_gate.empty()) {
      shared_weights[token] =
          1 / (1 + std::exp(-sum_of_products(call.shared_gate.data(), call.x_of(token).data(),
                                             call.hidden(), arithmetic)));
    }
  }
  std::vector<float> y(call.x.size());
  for (size_t expert = 0; expert < weights.size(); ++expert) {
    add_expert(call, call.experts[expert], weights[expert], call.weigh_input, arithmetic, y);
  }
  if (call.shared) {
    add_expert(call, *call.shared, shared_weights, false, arithmetic, y);
  }
  std::ranges::transform(y, output.begin(), round_to_bf16);
}

}  // namespace quantgate
