#pragma once

#include <optional>
#include <span>
#include <vector>

#include "reference/precision.hpp"
#include "reference/routing.hpp"
#include "reference/weights.hpp"

namespace quantgate {

// a sigmoid(alpha a) (b + beta), where a = min(gate, limit) and b = clamp(up, -limit, limit).
struct SwiGlu {
  double alpha = 1;
  double beta = 0;
  double limit = 0;  // 0 is none

  double operator()(double gate, double up) const;
  bool operator==(const SwiGlu&) const = default;
};

struct Expert {
  Weights gate_up;  // [2 inner, hidden]: two fused projections
  Weights down;     // [hidden, inner]
};

// One call of an MoE: y = the sum of weight * down(swiglu(gate x, up x)).
struct Moe {
  std::vector<Expert> experts;
  Routing routing;
  std::vector<float> x;       // [tokens, hidden]
  std::vector<float> logits;  // [tokens, experts]
  bool up_first = false;      // in gate_up: FlashInfer's order. vLLM has the gate first.
  SwiGlu swiglu;
  bool weigh_input = false;  // the router's weight multiplies an expert's input, not its output

  std::optional<Expert> shared;    // every token's, with no weight and no routed factor
  std::vector<float> shared_gate;  // if given, sigmoid(shared_gate . x) weighs it

  // Weight-only if there is no format. W4A4 quantizes both x and the SwiGLU's output.
  ActivationFormat activations;
  float input_scale = 1;  // their global scales, which multiply
  float inner_scale = 1;

  size_t hidden() const { return experts.at(0).down.rows; }
  size_t inner() const { return experts.at(0).down.columns; }
  size_t tokens() const { return x.size() / hidden(); }
  std::span<const float> x_of(size_t token) const { return {&x.at(token * hidden()), hidden()}; }
  std::span<const float> logits_of(size_t token) const {
    return {&logits.at(token * experts.size()), experts.size()};
  }
};

// [tokens, hidden]. In BF16, each product's operands and result are rounded, and so is the output.
// The routing is in FP64 at both precisions.
//
// A quantized intermediate that lies near a rounding boundary may rightly go either way. `lean`, as
// ActivationFormat takes it, shows what that can do.
std::vector<double> reference_output(const Moe& call, Precision precision, float lean = 0);

}  // namespace quantgate
