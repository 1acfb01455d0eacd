#include <fmt/core.h>

#include <algorithm>

#include "probes/common/comparison.hpp"
#include "probes/moe/calls.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

using Change = Lead<Moe>::Change;
constexpr auto rerun = Lead<Moe>::Test::kernel;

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
    std::string_view cause;
    const char* text;
    float (*applied)(float own, float first_experts);
  };
  struct Part {
    const char* name;
    std::vector<Weights Expert::*> projections;
  };
  for (const Mistake& mistake :
       {Mistake{"global-scale-dropped"_cause, "are dropped", [](float, float) { return 1.0F; }},
        Mistake{"global-scale-inverted"_cause, "are inverted",
                [](float own, float) { return 1 / own; }},
        Mistake{"global-scale-mixed-up"_cause, "are all the first expert's",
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
      {"gate-up-order"_cause, "gate and up have changed places",
       [](Moe& call) { call.up_first = !call.up_first; }},
      {"global-scale-mixed-up"_cause, "gate and up share the larger of their global scales",
       share_global_scale(true)},
      {"global-scale-mixed-up"_cause, "gate and up share the smaller of their global scales",
       share_global_scale(false)},
      {"router-weights"_cause, "the router's weight is applied at the wrong end of the expert",
       [](Moe& call) { call.weigh_input = !call.weigh_input; }},
      {"shared-expert"_cause, "the shared expert is dropped",
       [](Moe& call) { call.shared.reset(); }},
      {"shared-expert"_cause, "the shared expert's gate is ignored",
       [](Moe& call) { call.shared_gate.clear(); }},
      {"shared-expert"_cause, "only the shared expert is wrong",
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

void observe(Trials& trials) {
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
                     {{"subnormals"_cause, "the output is right only once the scales are normal",
                       [](Moe& normal) { set_subnormal(normal, false); }, rerun}});
    });
  }
  if (const ModelShapes* model = trials.model; model != nullptr && model->top_k > 0) {
    add(fmt::format("the model's {} of {} experts", model->top_k, model->experts),
        {24, model->experts}, [&](Moe& call, Random& random) {
          call.routing.top_k = model->top_k;
          draw_logits(call, call.tokens(), random);
        });
    add(fmt::format("the model's experts of {} x {}", model->hidden, model->inner),
        {model->step_tokens, 3, round_up(model->hidden, 64),
         round_up(std::max<size_t>(model->inner, 1), 64)},
        [](Moe&, Random&) {});
  }
  if (trials.full) {
    add("300 tokens, 32 experts", {300, 32, 512, 256}, [](Moe&, Random&) {});
  }
}

}  // namespace

ProbeKind moe_accuracy() {
  return {"moe/accuracy", "The MoE is as close to the truth as BF16 allows",
          "MoE error: 4 experts of 128 x 128, plain and clamped SwiGLU, and shared experts.",
          observe, judge_comparisons};
}

}  // namespace quantgate
