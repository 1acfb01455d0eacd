// Are the softmax scale, the soft-cap and the sinks applied, and applied rightly? Each input is
// sized so that the option changes the output by far more than rounding does.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "probes/attention/calls.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

using Change = Lead<PagedAttention>::Change;

// Kernels take different paths for each, and may lose an option on one alone.
void compare_on_each_path(Trials& trials, const Change& set_option,
                          const Leads<PagedAttention>& leads) {
  const ReaderConventions conventions = trials.backend.reader(trials.format);
  for (const Batch& batch :
       {Batch{"decode", {{1, 150}, {1, 21}}}, Batch{"prefill", {{66, 70}}, 2, 1, 64},
        Batch{.name = "drafts of 4", .lengths = {{4, 45}}, .draft = Draft::causal},
        Batch{.name = "window of 40", .lengths = {{1, 55}, {5, 90}}, .window = 40},
        Batch{"decode of 300 keys", {{1, 300}}, 4, 1, 64}}) {
    trials.run(batch.name, [&](Random& random) {
      PagedAttention call = random_call(conventions, batch, random);
      set_option(call);
      return compare(trials.backend, call, leads);
    });
  }
}

void observe_softmax_scale(Trials& trials) {
  const auto times = [](double factor) -> Change {
    return [factor](PagedAttention& call) { call.scale *= factor; };
  };
  compare_on_each_path(
      trials, times(0.6),
      {{cause::softmax_scale, "the softmax scale is ignored, for 1 / sqrt(head size)",
        times(1 / 0.6)},
       {cause::softmax_scale, "the softmax scale is dropped",
        [](PagedAttention& call) { call.scale = 1; }},
       {cause::softmax_scale, "the softmax scale is applied twice",
        [](PagedAttention& call) { call.scale *= call.scale; }},
       {cause::softmax_scale, "the softmax is taken in base 2", times(std::log(2.0))},
       {cause::softmax_scale, "logits are converted to base 2 once too often",
        times(1 / std::log(2.0))}});
}

void observe_soft_cap(Trials& trials) {
  compare_on_each_path(
      trials, [](PagedAttention& call) { call.soft_cap = 1.5; },
      {{cause::soft_cap, "the soft-cap is ignored",
        [](PagedAttention& call) { call.soft_cap = 0; }},
       {cause::soft_cap, "the soft-cap is applied before the softmax scale",
        [](PagedAttention& call) { call.soft_cap *= call.scale; }},
       {cause::soft_cap, "logits are not divided by the soft-cap before tanh",
        [](PagedAttention& call) { call.scale *= call.soft_cap; }},
       {cause::soft_cap, "only the soft-cap is wrong",
        [](PagedAttention& call) { call.soft_cap = 0; }, Lead<PagedAttention>::Test::kernel}});
}

void observe_sinks(Trials& trials) {
  const auto each_sink =
      [](const std::function<double(const PagedAttention&, float)>& becomes) -> Change {
    return [becomes](PagedAttention& call) {
      const std::vector<float> given = call.sinks;
      std::ranges::transform(given, call.sinks.begin(),
                             [&](float sink) { return static_cast<float>(becomes(call, sink)); });
    };
  };
  const Change drop = [](PagedAttention& call) { call.sinks.clear(); };
  Leads<PagedAttention> leads = {
      {cause::sinks, "sinks are accepted and ignored", drop},
      {cause::sinks, "sinks are multiplied by the softmax scale",
       each_sink([](const PagedAttention& call, float sink) { return sink * call.scale; })}};
  for (const int times : {2, 3, 4, 8}) {
    leads.push_back(
        {cause::sinks,
         fmt::format("each sink is counted {} times, as if once for each split", times),
         each_sink([times](const PagedAttention&, float sink) { return sink + std::log(times); })});
  }
  leads.push_back(
      {cause::sinks, "only the sinks are wrong", drop, Lead<PagedAttention>::Test::kernel});
  compare_on_each_path(
      trials,
      [](PagedAttention& call) {
        // About as heavy as all the keys together, and different for each head.
        for (size_t head = 0; head < call.q_heads; ++head) {
          call.sinks.push_back(std::round(std::log(static_cast<float>(call.sequences[0].keys))) +
                               0.5F * static_cast<float>(head));
        }
      },
      leads);
}

}  // namespace

ProbeKind attention_softmax_scale() {
  return {"softmax-scale", "The softmax scale is the one given",
          "Softmax scale: decode, prefill, drafts and windows.", observe_softmax_scale,
          judge_comparisons};
}

ProbeKind attention_soft_cap() {
  return {"soft-cap", "Logits are capped as c tanh(logit / c)",
          "Soft-cap: decode, prefill, drafts and windows.", observe_soft_cap, judge_comparisons};
}

ProbeKind attention_sinks() {
  return {"sinks", "Each head's sink joins its softmax once",
          "Sinks: decode, prefill, drafts and windows.", observe_sinks, judge_comparisons};
}

}  // namespace quantgate
