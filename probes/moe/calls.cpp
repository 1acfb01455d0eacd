#include "probes/moe/calls.hpp"

#include <cmath>

namespace quantgate {
namespace {

// The closest call, between experts or groups, is won by over 1% of the last chosen score.
bool is_clear(const Routing& routing, const std::vector<float>& logits) {
  Routing bare = routing;
  bare.renormalize = false;
  bare.factor = 1;
  const Routed routed = route(bare, logits);
  return routed.margin > 0.01 * std::abs(routed.choices.back().weight) &&
         std::abs(routed.choices.back().weight) > 0.01;
}

}  // namespace

Expert random_expert(const MoeConventions& conventions, size_t hidden, size_t inner, size_t number,
                     Input input, Random& random) {
  // Gates of about 2, where SiLU is far from linear. The weights' own size keeps their scales
  // normal.
  const float size = (input == Input::mixed_magnitudes ? 0.2F : 2) *
                     (1 + 0.2F * static_cast<float>(number % 4)) /
                     std::sqrt(static_cast<float>(hidden));
  std::vector<float> gate = draw(random, inner * hidden, size, input, hidden);
  std::vector<float> up = draw(random, inner * hidden, 1.7F * size, input, hidden);
  if (conventions.up_first) {
    std::swap(gate, up);
  }
  gate.insert(gate.end(), up.begin(), up.end());
  Expert expert{{conventions.weights, 2 * inner, hidden, 2}, {conventions.weights, hidden, inner}};
  expert.gate_up.write(gate);
  expert.down.write(draw(random, hidden * inner, size, input, inner));
  return expert;
}

Moe random_moe(const MoeConventions& conventions, const MoeSizes& sizes, Random& random) {
  Moe call{.routing = Routing::of(RoutingMethod::softmax_top_k_renormalized, 2),
           .up_first = conventions.up_first,
           .activations = conventions.activations};
  if (has_global_scale(call.activations)) {
    call.input_scale = 0.07F;
    call.inner_scale = 0.6F;
  }
  for (size_t number = 0; number < sizes.experts; ++number) {
    call.experts.push_back(
        random_expert(conventions, in_whole_groups(sizes.hidden, call.activations),
                      in_whole_groups(sizes.inner, call.activations), number, sizes.input, random));
  }
  draw_tokens(call, sizes.tokens,
              sizes.input == Input::outlier_channels ? sizes.input : Input::gaussian, random);
  return call;
}

void draw_logits(Moe& call, size_t tokens, Random& random) {
  call.logits.clear();
  while (call.logits.size() < tokens * call.experts.size()) {
    if (const std::vector<float> logits = draw(random, call.experts.size());
        is_clear(call.routing, logits)) {
      call.logits.insert(call.logits.end(), logits.begin(), logits.end());
    }
  }
}

void draw_tokens(Moe& call, size_t tokens, Input input, Random& random) {
  call.x = draw(random, tokens * call.hidden(), 1, input, call.hidden());
  avoid_ties(call.x, call.hidden(), call.activations, call.input_scale);
  draw_logits(call, tokens, random);
}

std::function<void(Moe&)> on_all_weights(const std::function<void(Weights&)>& change) {
  return [change](Moe& call) {
    for (Expert& expert : call.experts) {
      change(expert.gate_up);
      change(expert.down);
    }
  };
}

}  // namespace quantgate
