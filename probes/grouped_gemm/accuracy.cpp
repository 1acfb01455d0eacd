// One of an MoE's two products alone: each run of rows meets its own expert's weights.

#include <algorithm>

#include "probes/gemm/calls.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

using Counts = std::vector<size_t>;

void pass_over_empty_groups(GroupedGemm& call) {
  const size_t groups = call.counts.size();
  std::erase(call.counts, 0);
  call.counts.resize(groups);
}

Leads<GroupedGemm> leads() {
  return {{"expert-offset"_cause, "after a group with no rows, rows meet an earlier one's weights",
           pass_over_empty_groups},
          {"expert-offset"_cause, "every row meets the first group's weights",
           [](GroupedGemm& call) { std::ranges::fill(call.weights, Weights(call.weights[0])); }},
          {"global-scale-mixed-up"_cause, "every group has the first one's global scale",
           [](GroupedGemm& call) {
             for (Weights& weights : call.weights) {
               weights.global.values = std::vector(call.weights[0].global.values);
             }
           }},
          {"expert-offset"_cause, "it is right only for the first group",
           [](GroupedGemm& call) {
             call.counts = {call.tokens()};
             call.weights.erase(call.weights.begin() + 1, call.weights.end());
           },
           Lead<GroupedGemm>::Test::kernel}};
}

void run(Trials& trials, const std::string& name, const Counts& counts, size_t rows,
         size_t columns) {
  const GemmConventions conventions = trials.backend.grouped_gemm(trials.format);
  rows = round_up(rows, conventions.row_multiple);
  columns = in_whole_groups(columns, conventions.activations);
  trials.run(name, [&](Random& random) {
    GroupedGemm call{.counts = counts, .activations = conventions.activations};
    for (size_t group = 0; group < counts.size(); ++group) {
      // So that neighbours differ in their global scales.
      const float size = 0.05F * static_cast<float>(1 + group % 3);
      const Gemm one = call_on(conventions, rows, draw(random, rows * columns, size),
                               draw(random, counts[group] * columns));
      call.weights.push_back(one.weights);
      call.x.insert(call.x.end(), one.x.begin(), one.x.end());
      call.activation_scale = one.activation_scale;
    }
    return compare(trials.backend, call, leads());
  });
}

void observe(Trials& trials) {
  run(trials, "even groups", {8, 8, 8}, 128, 128);
  run(trials, "ragged and empty groups", {0, 131, 1, 0, 0, 17, 2, 0}, 128, 256);
  run(trials, "sizes that fill no tile", {3, 1, 20}, 72, 192);
  if (const ModelShapes* model = trials.model; model != nullptr && model->experts > 0) {
    Counts counts(model->experts);
    for (size_t group = 0; group < counts.size(); ++group) {
      counts[group] = (group + 1) % 3;
    }
    run(trials, "the model's number of experts", counts, 128, 128);
  }
}

}  // namespace

ProbeKind grouped_gemm_accuracy() {
  return {"grouped-gemm/accuracy", "Each group of rows meets its own weights",
          "Grouped GEMM: even, ragged and empty groups, of up to 131 rows.", observe,
          judge_comparisons};
}

}  // namespace quantgate
