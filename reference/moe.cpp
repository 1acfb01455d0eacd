#include "reference/moe.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "reference/gemm.hpp"
#include "reference/squared_error.hpp"

namespace quantgate {
namespace {

double sigmoid(double x) {
  return 1 / (1 + std::exp(-x));
}

// A token that an expert serves.
struct Visit {
  size_t token;
  double input_weight;
  double output_weight;
};

// Operands are FP32, so an FP64 intermediate goes in as two of them, a head and a remainder.
std::vector<double> project(const std::vector<double>& input, const Weights& weights,
                            const ActivationFormat& activations, float global_scale,
                            Precision precision, float lean = 0) {
  const std::vector<float> head =
      rounded(std::vector<float>(input.begin(), input.end()), precision);
  const std::vector<float> values = weights.read();
  std::vector<double> output =
      multiply(activations.apply(head, weights.columns, global_scale, lean), values,
               weights.columns, precision);
  if (precision == Precision::float64 && !activations.block && !std::ranges::equal(input, head)) {
    std::vector<float> remainder(input.size());
    std::ranges::transform(input, head, remainder.begin(),
                           [](double x, float y) { return static_cast<float>(x - y); });
    std::ranges::transform(output, multiply(remainder, values, weights.columns, precision),
                           output.begin(), std::plus());
  }
  return output;
}

void add_expert(const Moe& call, const Expert& expert, const std::vector<Visit>& visits,
                Precision precision, float lean, std::vector<double>& y) {
  const size_t hidden = call.hidden();
  const size_t inner = expert.down.columns;
  if (expert.down.rows != hidden || expert.gate_up.columns != hidden ||
      expert.gate_up.rows != 2 * inner) {
    throw std::invalid_argument("an expert's projections disagree in shape");
  }
  if (visits.empty()) {
    return;
  }
  std::vector<double> x;
  for (const Visit& visit : visits) {
    for (const float value : call.x_of(visit.token)) {
      x.push_back(value * visit.input_weight);
    }
  }
  const std::vector<double> both =
      project(x, expert.gate_up, call.activations, call.input_scale, precision);
  std::vector<double> h(visits.size() * inner);
  for (size_t i = 0; i < h.size(); ++i) {
    const double first = both[i / inner * 2 * inner + i % inner];
    const double second = both[i / inner * 2 * inner + inner + i % inner];
    h[i] = call.up_first ? call.swiglu(second, first) : call.swiglu(first, second);
  }
  const std::vector<double> out =
      project(h, expert.down, call.activations, call.inner_scale, precision, lean);
  for (size_t i = 0; i < out.size(); ++i) {
    const Visit& visit = visits[i / hidden];
    y[visit.token * hidden + i % hidden] += visit.output_weight * out[i];
  }
}

}  // namespace

double SwiGlu::operator()(double gate, double up) const {
  const double a = limit == 0 ? gate : std::min(gate, limit);
  const double b = limit == 0 ? up : std::clamp(up, -limit, limit);
  return a * sigmoid(alpha * a) * (b + beta);
}

std::vector<double> reference_output(const Moe& call, Precision precision, float lean) {
  if (call.x.size() % call.hidden() != 0 ||
      call.logits.size() != call.tokens() * call.experts.size()) {
    throw std::invalid_argument("an MoE needs one row of x and of logits for each token");
  }
  std::vector<std::vector<Visit>> visits(call.experts.size());
  std::vector<Visit> everyone;
  for (size_t token = 0; token < call.tokens(); ++token) {
    for (const auto [expert, weight] : route(call.routing, call.logits_of(token)).choices) {
      visits[expert].push_back(call.weigh_input ? Visit{token, weight, 1}
                                                : Visit{token, 1, weight});
    }
    everyone.push_back(
        {token, 1,
         call.shared_gate.empty() ? 1 : sigmoid(dot(call.shared_gate, call.x_of(token)))});
  }
  std::vector<double> y(call.x.size());
  for (size_t expert = 0; expert < visits.size(); ++expert) {
    add_expert(call, call.experts[expert], visits[expert], precision, lean, y);
  }
  if (call.shared) {
    add_expert(call, *call.shared, everyone, precision, lean, y);
  }
  for (double& value : y) {
    value = rounded(value, precision);
  }
  return y;
}

}  // namespace quantgate
