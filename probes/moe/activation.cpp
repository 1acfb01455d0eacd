// Is the function between an expert's two products the SwiGLU that was asked for? Each token gives
// it one gate and one up value, and the output is its result. Ordinary data cannot tell to within
// 10% where that result is quantized to 4 bits; here, tokens near a rounding boundary are left out.

#include <array>
#include <cmath>

#include "probes/common/comparison.hpp"
#include "probes/moe/calls.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

constexpr size_t size = 128;
constexpr size_t up_column = 64;

// Inner channel 0 takes its gate from column 0 and its up from up_column, and is every output.
Moe with_one_channel(const MoeConventions& conventions) {
  std::vector<float> gate_up(2 * size * size);
  gate_up[(conventions.up_first ? size : 0) * size] = 1;
  gate_up[(conventions.up_first ? 0 : size) * size + up_column] = 1;
  std::vector<float> down(size * size);
  for (size_t row = 0; row < size; ++row) {
    down[row * size] = 1;
  }
  Expert expert{{conventions.weights, 2 * size, size, 2}, {conventions.weights, size, size}};
  const size_t group_size = conventions.weights.encoding.block.group_size;
  expert.gate_up.store({std::vector<float>(gate_up.size() / group_size, 1), gate_up});
  expert.down.store({std::vector<float>(down.size() / group_size, 1), down});
  return {.experts = {expert, expert},
          .routing = Routing::of(RoutingMethod::softmax_top_k_renormalized, 1),
          .up_first = conventions.up_first,
          .activations = conventions.activations};
}

void give_tokens(Moe& call, std::vector<float> x) {
  call.x = std::move(x);
  call.logits = tiled(std::array{2.0F, 0.0F}, call.tokens());
}

void draw_safe_tokens(Moe& call, Random& random) {
  std::vector<float> x(96 * size);
  for (size_t start = 0; start < x.size(); start += size) {
    x[start] = round_to_bf16(static_cast<float>(8 * random.uniform() - 3));
    // Away from -1, where up + beta would be all rounding error.
    x[start + up_column] = round_to_bf16(
        static_cast<float>((2 + 3 * random.uniform()) * (random.below(2) == 0 ? 1 : -1)));
  }
  avoid_ties(x, size, call.activations);
  give_tokens(call, x);
  const std::vector<double> low = reference_output(call, Precision::bfloat16, -0x1p-6F);
  const std::vector<double> high = reference_output(call, Precision::bfloat16, 0x1p-6F);
  const bool coarse = is_coarse(call.activations);
  std::vector<float> safe;
  for (size_t start = 0; start < x.size(); start += size) {
    if ((low[start] == high[start] || !coarse) && std::abs(low[start]) > 0.05) {
      safe.insert(safe.end(), &x[start], &x[start] + size);
    }
  }
  give_tokens(call, safe);
}

// SiLU, GELU and ReLU all pass a large gate unchanged.
void open_every_gate(Moe& call) {
  call.swiglu = {};
  for (size_t start = 0; start < call.x.size(); start += size) {
    call.x[start] = 24;
    call.x[start + up_column] = 3;
  }
}

void observe(Trials& trials) {
  const MoeConventions conventions = trials.backend.moe(trials.format);
  const Leads<Moe> leads = {
      {"gate-up-order"_cause, "gate and up have changed places",
       [](Moe& call) { call.up_first = !call.up_first; }},
      {"activation"_cause, "the SwiGLU's clamp is ignored",
       [](Moe& call) { call.swiglu.limit = 0; }},
      {"activation"_cause, "the SwiGLU's options are ignored", [](Moe& call) { call.swiglu = {}; }},
      {"activation"_cause,
       "the activation is another function, for it is right only for large gates", open_every_gate,
       Lead<Moe>::Test::kernel}};
  for (const SwiGlu& swiglu : {SwiGlu{}, SwiGlu{1.702, 1, 3}}) {
    trials.run(swiglu == SwiGlu{} ? "SwiGLU" : "clamped SwiGLU", [&](Random& random) {
      Moe call = with_one_channel(conventions);
      call.swiglu = swiglu;
      draw_safe_tokens(call, random);
      return compare(trials.backend, call, leads);
    });
  }
}

}  // namespace

ProbeKind moe_activation() {
  return {"moe/activation", "An expert's activation is the SwiGLU asked for",
          "Activations: plain and clamped SwiGLU, for gates from -3 to 5.", observe,
          judge_comparisons};
}

}  // namespace quantgate
