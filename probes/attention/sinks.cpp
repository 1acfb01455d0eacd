#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "probes/attention/calls.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

using Change = Lead<PagedAttention>::Change;

void observe(Trials& trials) {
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
      {"sinks"_cause, "sinks are accepted and ignored", drop},
      {"sinks"_cause, "sinks are multiplied by the softmax scale",
       each_sink([](const PagedAttention& call, float sink) { return sink * call.scale; })}};
  for (const int times : {2, 3, 4, 8}) {
    leads.push_back(
        {"sinks"_cause,
         fmt::format("each sink is counted {} times, as if once for each split", times),
         each_sink([times](const PagedAttention&, float sink) { return sink + std::log(times); })});
  }
  leads.push_back(
      {"sinks"_cause, "only the sinks are wrong", drop, Lead<PagedAttention>::Test::kernel});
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

ProbeKind attention_sinks() {
  return {"attention/sinks", "Each head's sink joins its softmax once",
          "Sinks: decode, prefill, drafts and windows.", observe, judge_comparisons};
}

}  // namespace quantgate
