#include "probes/attention/calls.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

void observe(Trials& trials) {
  compare_on_each_path(
      trials, [](PagedAttention& call) { call.soft_cap = 1.5; },
      {{"soft-cap"_cause, "the soft-cap is ignored",
        [](PagedAttention& call) { call.soft_cap = 0; }},
       {"soft-cap"_cause, "the soft-cap is applied before the softmax scale",
        [](PagedAttention& call) { call.soft_cap *= call.scale; }},
       {"soft-cap"_cause, "logits are not divided by the soft-cap before tanh",
        [](PagedAttention& call) { call.scale *= call.soft_cap; }},
       {"soft-cap"_cause, "only the soft-cap is wrong",
        [](PagedAttention& call) { call.soft_cap = 0; }, Lead<PagedAttention>::Test::kernel}});
}

}  // namespace

ProbeKind attention_soft_cap() {
  return {"attention/soft-cap", "Logits are capped as c tanh(logit / c)",
          "Soft-cap: decode, prefill, drafts and windows.", observe, judge_comparisons};
}

}  // namespace quantgate
