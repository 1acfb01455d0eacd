// The mixture of experts on ordinary data, against the reference on the same bytes.

#include <fmt/core.h>

#include <algorithm>

#include "probes/probe_list.hpp"
#include "probes/common/repeatability.hpp"
#include "probes/moe/calls.hpp"

namespace quantgate {
namespace {

using Change = Lead<Moe>::Change;
constexpr auto rerun = Lead<Moe>::Test::kernel;

Change on_all_weights(const std::function<void(Weights&)>& change) {
  return [change](Moe& call) {
    for (Expert& expert : call.experts) {
      change(expert.gate_up);
      change(expert.down);
    }
  };
}

// Gate and up both take the larger of their global scales, or the smaller.
Change share_global_scale(bool larger) {
  return on_all_weights([larger](Weights& weights) {
    if (GlobalScales& global = weights.global;
        weights.format.encoding.global_scope == GlobalScope::projection &&
        global.values.size() == 2) {
      const bool gates = (global.multiplier(0) > global.multiplier(1)) == larger;
      global.values.assign(2, float{global.values[gates ? 0 : 1]});
    }
  });
}

// Each mistake with a global scale, in the first product, the second, or both.
void add_global_scale_leads(Leads<Moe>& leads) {
  struct Mistake {
    cause::Name cause;
    const char* text;
    float (*applied)(float own, float first_experts);
  };
  struct Part {
    const char* name;
    std::vector<Weights Expert::*> projections;
  };
  for (const Mistake& mistake :
       {Mistake{cause::global_scale_dropped, "are dropped", [](float, float) { return 1.0F; }},
        Mistake{cause::global_scale_inverted, "are inverted",
                [](float own, float) { return 1 / own; }},
        Mistake{cause::global_scale_mixed_up, "are all the first expert's",
                [](float, float first) { return first; }}}) {
    for (const Part& part :
         {Part{"the experts'", {&Expert::gate_up, &Expert::down}},
          Part{"gate's and up's", {&Expert::gate_up}}, Part{"down's", {&Expert::down}}}) {
      leads.push_back({mistake.cause, fmt::format("{} global scales {}", part.name, mistake.text),
                       [mistake, part](Moe& call) {
                         for (const auto projection : part.projections) {
                           const std::vector<float> first =
                               (call.experts[0].*projection).global.values;
                           for (Expert& expert : call.experts) {
                             std::vector<float>& own = (expert.*projection).global.values;
                             std::ranges::transform(own, first, own.begin(), mistake.applied);
                           }
                         }
                       }});
    }
  }
}

Leads<Moe> accuracy_leads() {
  Leads<Moe> leads = {
      {cause::gate_up_order, "gate and up have changed places",
       [](Moe& call) { call.up_first = !call.up_first; }},
      {cause::global_scale_mixed_up, "gate and up share the larger of their global scales",
       share_global_scale(true)},
      {cause::global_scale_mixed_up, "gate and up share the smaller of their global scales",
       share_global_scale(false)},
      {cause::router_weights, "the router's weight is applied at the wrong end of the expert",
       [](Moe& call) { call.weigh_input = !call.weigh_input; }},
      {cause::shared_expert, "the shared expert is dropped",
       [](Moe& call) { call.shared.reset(); }},
      {cause::shared_expert, "the shared expert's gate is ignored",
       [](Moe& call) { call.shared_gate.clear(); }},
      {cause::shared_expert, "only the shared expert is wrong",
       [](Moe& call) { call.shared.reset(); }, rerun},
  };
  add_global_scale_leads(leads);
  return leads;
}

void set_subnormal(Moe& call, bool subnormal) {
  on_all_weights([subnormal](Weights& weights) { set_subnormal_scales(weights, subnormal); })(call);
  if (has_global_scale(call.activations)) {
    call.input_scale *= subnormal ? 1024 : 1 / 1024.0F;
    call.inner_scale *= subnormal ? 256 : 1 / 256.0F;
    avoid_ties(call.x, call.hidden(), call.activations, call.input_scale);
  }
}

void observe_accuracy(Trials& trials) {
  const MoeConventions conventions = trials.backend.moe(trials.format);
  trials.run("24 tokens", [&](Random& random) {
    Random same = random;
    const Moe call = random_moe(conventions, {24}, random);
    const Moe exact = random_moe({{{}, {{plain_bf16}}}, conventions.up_first}, {24}, same);
    return Comparison(trials.backend, call).measure(accuracy_leads(), &exact);
  });
  const auto add = [&](const std::string& name, const MoeSizes& sizes,
                       const std::function<void(Moe&, Random&)>& adjust) {
    trials.run(name, [&](Random& random) {
      Moe call = random_moe(conventions, sizes, random);
      adjust(call, random);
      return compare(trials.backend, call, accuracy_leads());
    });
  };
  const auto share = [&](Moe& call, Random& random) {
    call.shared = random_expert(conventions, call.hidden(), 256, 0, Input::gaussian, random);
    call.routing.factor = 2.5;
  };
  add("70 tokens, outlier channels", {70, 4, 128, 128, Input::outlier_channels},
      [](Moe&, Random&) {});
  add("clamped SwiGLU", {24}, [](Moe& call, Random&) { call.swiglu = {1.702, 1, 3}; });
  add("a shared expert", {24}, share);
  add("a gated shared expert", {24}, [&](Moe& call, Random& random) {
    share(call, random);
    call.shared_gate = draw(random, call.hidden(), 0.125F);
  });
  add("the weight on the input", {24}, [](Moe& call, Random& random) {
    // Powers of two, which leave the input exact and off its ties.
    call.routing = Routing::of(RoutingMethod::top_k_logits, 1);
    call.weigh_input = true;
    std::ranges::fill(call.logits, 0);
    for (size_t start = 0; start < call.logits.size(); start += call.experts.size()) {
      call.logits[start + random.below(call.experts.size())] = random.below(2) == 0 ? 0.5F : 2;
    }
  });
  if (can_have_subnormal_scales(conventions.weights)) {
    trials.run("subnormal scales", [&](Random& random) {
      Moe call = random_moe(conventions, {24}, random);
      set_subnormal(call, true);
      return compare(trials.backend, call,
                     {{cause::subnormals, "the output is right only once the scales are normal",
                       [](Moe& normal) { set_subnormal(normal, false); }, rerun}});
    });
  }
  if (trials.full) {
    add("300 tokens, 32 experts", {300, 32, 512, 256}, [](Moe&, Random&) {});
  }
}

void route_each_token_to(Moe& call, const std::function<size_t(size_t token)>& expert) {
  call.routing = Routing::of(RoutingMethod::softmax_top_k_renormalized, 1);
  std::ranges::fill(call.logits, 0);
  for (size_t token = 0; token < call.tokens(); ++token) {
    call.logits[token * call.experts.size() + expert(token)] = 2;
  }
}

// The scales become one value, of about their size. So does their tiles' padding.
void level_scales(Weights& weights) {
  const Encoding& encoding = weights.format.encoding;
  const float scale = encoding.block.scale_rule == ScaleRule::nearest_e4m3 ? 32 : 0x1p-5F;
  for (size_t i = 0; i < weights.scales().size(); ++i) {
    const size_t at = encoding.packing == Packing::planes
                          ? weights.scales_offset() + i * encoding.scale_bytes()
                          : weights.place(i).scale;
    encoding.store_scale(scale, weights.bytes.data() + at);
  }
}

// Scale tiles pad each expert's rows to 128, which an offset must allow for.
void observe_experts(Trials& trials) {
  const MoeConventions conventions = trials.backend.moe(trials.format);
  const Change first_only = [](Moe& call) { route_each_token_to(call, [](size_t) { return 0; }); };
  const Leads<Moe> leads = {
      {cause::expert_offset,
       "later experts' scales are read from the wrong offset, for the first expert is right, and "
       "so are all once their scales are equal",
       first_only, rerun, on_all_weights(level_scales)},
      {cause::expert_offset, "the first expert is right, and later ones are wrong", first_only,
       rerun}};
  std::vector<std::pair<size_t, size_t>> sizes = {{192, 128}, {128, 192}};
  if (trials.full) {
    sizes.insert(sizes.end(), {{1600, 320}, {2880, 192}});
  }
  for (const auto& size : sizes) {
    trials.run(fmt::format("hidden size {}, inner size {}",
                           in_whole_groups(size.first, conventions.activations),
                           in_whole_groups(size.second, conventions.activations)),
               [&](Random& random) {
                 Moe call =
                     random_moe(conventions,
                                {24, 3, size.first, size.second, Input::mixed_magnitudes}, random);
                 route_each_token_to(call, [](size_t token) { return token % 3; });
                 return compare(trials.backend, call, leads);
               });
  }
}

void observe_repeats(Trials& trials) {
  const MoeConventions conventions = trials.backend.moe(trials.format);
  trials.run("24 tokens", [&](Random& random) {
    const Moe call = random_moe(conventions, {24}, random);
    RepeatPlan<Moe> plan{call, conventions.repeatable, call};
    draw_tokens(plan.disturbance, 40, Input::outlier_channels, random);
    for (size_t token = 0; token < call.tokens(); ++token) {
      plan.alone.push_back(call);
      plan.alone.back().x = tiled(call.x_of(token), 1);
      plan.alone.back().logits = tiled(call.logits_of(token), 1);
    }
    draw_logits(plan.changes.emplace_back("logits", call).second, call.tokens(), random);
    plan.changes.emplace_back("routed factor", call).second.routing.factor = 2.5;
    return measure_repeats(trials, plan);
  });
}

}  // namespace

ProbeKind moe_accuracy() {
  return {"accuracy", "The mixture is as close to the truth as BF16 allows",
          "Mixture error: 4 experts of 128 x 128, plain and clamped SwiGLU, and shared experts.",
          observe_accuracy, judge_comparisons};
}

ProbeKind moe_experts() {
  return {"experts", "Every expert is right, at sizes that fill no tile",
          "Expert offsets: sizes of 192 (1600 and 2880 with --full), rounded up to whole groups of "
          "activations.",
          observe_experts, judge_comparisons};
}

ProbeKind moe_repeat() {
  return {"repeat", "The mixture does not depend on the run, earlier calls or the batch",
          repeat_reach("Mixture"), observe_repeats, judge_repeats};
}

}  // namespace quantgate
