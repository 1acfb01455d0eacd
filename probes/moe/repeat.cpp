#include "probes/common/repeatability.hpp"
#include "probes/moe/calls.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

void observe(Trials& trials) {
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

ProbeKind moe_repeat() {
  return {"moe/repeat", "The MoE does not depend on the run, earlier calls or the batch",
          repeat_reach("MoE"), observe, judge_repeats};
}

}  // namespace quantgate
