#include "probes/common/repeatability.hpp"
#include "probes/gemm/calls.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

void observe(Trials& trials) {
  const GemmConventions conventions = trials.backend.gemm(trials.format);
  trials.run("9 tokens", [&](Random& random) {
    const Gemm call = random_call(conventions, {9, 136, 256}, random);
    RepeatPlan<Gemm> plan{call, conventions.repeatable, call};
    plan.disturbance.x = draw(random, 130 * call.weights.columns, 64);
    avoid_ties(plan.disturbance.x, call.weights.columns, call.activations, call.activation_scale);
    for (size_t token = 0; token < call.tokens(); ++token) {
      plan.alone.push_back(call);
      plan.alone.back().x =
          tiled(std::span(call.x).subspan(token * call.weights.columns, call.weights.columns), 1);
    }
    const Gemm other = random_call(conventions, {9, 136, 256}, random);
    plan.changes.emplace_back("activations", call).second.x = other.x;
    plan.changes.emplace_back("weights", call).second.weights = other.weights;
    return measure_repeats(trials, plan);
  });
}

}  // namespace

ProbeKind gemm_repeat() {
  return {"gemm/repeat", "The GEMM does not depend on the run, earlier calls or the batch",
          repeat_reach("GEMM"), observe, judge_repeats};
}

}  // namespace quantgate
