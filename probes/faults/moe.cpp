#include <cmath>

#include "probes/faults/faults.hpp"

namespace quantgate {
namespace {

void read_fp32_bias_as_bf16(Moe& call) {
  const std::vector<float> given = call.routing.bias;
  const auto halves = std::as_bytes(std::span(given));
  for (size_t i = 0; i < given.size(); ++i) {
    const auto code = static_cast<uint16_t>(std::to_integer<int>(halves[2 * i]) |
                                            std::to_integer<int>(halves[2 * i + 1]) << 8);
    call.routing.bias[i] = static_cast<float>(bf16.decode(code));
  }
}

// The logits become the final weights, which a router that takes them as they are then uses.
void weigh_by_biased_keys(Moe& call) {
  const Routing routing = call.routing;
  if (routing.bias.empty()) {
    return;
  }
  for (size_t token = 0; token < call.tokens(); ++token) {
    std::vector<float> keys(call.experts.size(), -INFINITY);
    for (const Choice choice : route(routing, call.logits_of(token)).choices) {
      keys[choice.expert] =
          1 / (1 + std::exp(-call.logits_of(token)[choice.expert])) + routing.bias[choice.expert];
    }
    std::ranges::copy(keys, &call.logits[token * keys.size()]);
  }
  call.routing = {RoutingMethod::top_k_logits, Routing::Score::logit, routing.top_k, true};
  call.routing.factor = routing.factor;
}

void decode_subnormals_as_normal(Moe& call) {
  for (Expert& expert : call.experts) {
    Quantized stored = expert.down.load();
    std::ranges::for_each(stored.scales, [](float& scale) { scale = subnormal_as_normal(scale); });
    expert.down.store(stored);
  }
}

// The experts' padded scale tiles lie end to end, but are found by their unpadded size.
void offset_experts_without_padding(Moe& call) {
  std::vector<uint8_t> buffer;
  for (const Expert& expert : call.experts) {
    std::ranges::copy(std::span(expert.down.bytes).subspan(expert.down.scales_offset()),
                      std::back_inserter(buffer));
  }
  for (size_t number = 0; number < call.experts.size() && has_scale_plane(call.experts[0].down);
       ++number) {
    Weights& down = call.experts[number].down;
    const TiledScales tiles = down.scales();
    replace_scales(down, [&](size_t row, size_t column) {
      return scale_in(down.format.encoding, buffer,
                      number * tiles.rows * tiles.columns + tiles.index(row, column));
    });
  }
}

}  // namespace

std::vector<PlantedFault> moe_faults() {
  return {
      {.name = "routed-scale-dropped",
       .description = "The routed scaling factor is not forwarded",
       .mix = misreads<Moe>([](Moe& call) { call.routing.factor = 1; }),
       .cause = "routed-scale"_cause},
      {.name = "bias-read-as-bf16",
       .description = "An FP32 routing bias is read as BF16",
       .mix = misreads<Moe>(read_fp32_bias_as_bf16),
       .cause = "router-bias"_cause},
      {.name = "bias-rounded",
       .description = "The routing bias is rounded to BF16",
       .mix = misreads<Moe>([](Moe& call) {
         std::ranges::transform(call.routing.bias, call.routing.bias.begin(), round_to_bf16);
       }),
       .cause = "router-bias"_cause,
       .format = "bf16"},
      {.name = "bias-in-weights",
       .description = "The routing bias is added to the weights",
       .mix = misreads<Moe>(weigh_by_biased_keys),
       .cause = "router-bias"_cause,
       .format = "fp8"},
      {.name = "groups-ignored",
       .description = "Grouped routing ignores its groups",
       .mix = misreads<Moe>([](Moe& call) { call.routing.top_groups = call.routing.groups; }),
       .cause = "router-choice"_cause,
       .format = "fp8-block"},
      {.name = "not-renormalized",
       .description = "Router weights are never renormalized",
       .mix = misreads<Moe>([](Moe& call) { call.routing.renormalize = false; }),
       .cause = "router-weights"_cause,
       .format = "mxfp4"},
      {.name = "gate-up-swapped",
       .description = "[gate; up] is taken for [up; gate]",
       .mix = misreads<Moe>([](Moe& call) { call.up_first = !call.up_first; }),
       .cause = "gate-up-order"_cause},
      {.name = "gate-up-one-scale",
       .description = "Gate and up share the larger global scale",
       .mix = misreads<Moe>([](Moe& call) {
         std::ranges::for_each(call.experts,
                               [](Expert& expert) { take_the_largest(expert.gate_up.global); });
       }),
       .cause = "global-scale-mixed-up"_cause},
      {.name = "expert-scale-offset",
       .description = "Experts' scales are found by their unpadded size",
       .mix = misreads<Moe>(offset_experts_without_padding),
       .cause = "expert-offset"_cause},
      {.name = "clamp-dropped",
       .description = "The SwiGLU's limit is ignored",
       .mix = misreads<Moe>([](Moe& call) { call.swiglu.limit *= 1e6; }),
       .cause = "activation"_cause,
       .format = "mxfp4",
       .emulation = "backward"},
      {.name = "gelu-for-silu",
       .description = "The activation is close to GELU",
       .mix = misreads<Moe>([](Moe& call) { call.swiglu.alpha = 1.702; }),
       .cause = "activation"_cause},
      {.name = "expert-subnormal-scales",
       .description = "Experts' subnormal scales are decoded as normal ones",
       .mix = misreads<Moe>(decode_subnormals_as_normal),
       .cause = "subnormals"_cause},
      {.name = "shared-expert-dropped",
       .description = "The shared expert is left out",
       .mix = misreads<Moe>([](Moe& call) { call.shared.reset(); }),
       .cause = "shared-expert"_cause,
       .format = "fp8"},
  };
}

}  // namespace quantgate
