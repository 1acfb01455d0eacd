#include <cmath>

#include "probes/attention/calls.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

using Change = Lead<PagedAttention>::Change;

void observe(Trials& trials) {
  const auto times = [](double factor) -> Change {
    return [factor](PagedAttention& call) { call.scale *= factor; };
  };
  compare_on_each_path(
      trials, times(0.6),
      {{"softmax-scale"_cause, "the softmax scale is ignored, for 1 / sqrt(head size)",
        times(1 / 0.6)},
       {"softmax-scale"_cause, "the softmax scale is dropped",
        [](PagedAttention& call) { call.scale = 1; }},
       {"softmax-scale"_cause, "the softmax scale is applied twice",
        [](PagedAttention& call) { call.scale *= call.scale; }},
       {"softmax-scale"_cause, "the softmax is taken in base 2", times(std::log(2.0))},
       {"softmax-scale"_cause, "logits are converted to base 2 once too often",
        times(1 / std::log(2.0))},
       {.cause = "softmax-scale"_cause,
        .text = "the logits are",
        .multiply = [](PagedAttention& call, double factor) { call.scale *= factor; }}});
}

}  // namespace

ProbeKind attention_softmax_scale() {
  return {"attention/softmax-scale", "The softmax scale is the one given",
          "Softmax scale: decode, prefill, drafts and windows.", observe, judge_comparisons};
}

}  // namespace quantgate
