// Faults in the gated delta rule, latent attention and the grouped GEMM.

#include <cmath>

#include "probes/faults/faults.hpp"

namespace quantgate {
namespace {

using Kind = DeltaStep::Kind;

FaultyKernel<DeltaRule> in_each_chunk(Kind kind, void (*change)(DeltaChunk&)) {
  return misreads<DeltaRule>([kind, change](DeltaRule& call) {
    for (DeltaStep& step : call.steps) {
      for (DeltaChunk& chunk : step.chunks) {
        if (step.kind == kind) {
          change(chunk);
        }
      }
    }
  });
}

std::vector<PlantedFault> delta_faults() {
  return {
      {.name = "chunk-loses-state",
       .description = "A prefill's later chunks start from an empty state",
       .cause = "recurrent-state"_cause,
       .format = "bf16",
       .recur = in_each_chunk(Kind::prefill, [](DeltaChunk& chunk) { chunk.has_memory = false; })},
      {.name = "decode-loses-window",
       .description = "Decode convolves with zeros for the last inputs",
       .cause = "convolution"_cause,
       .format = "bf16",
       .recur = in_each_chunk(Kind::decode, [](DeltaChunk& chunk) { chunk.has_window = false; })},
      {.name = "slot-not-cleared",
       .description = "A new sequence starts from its slot's old state",
       .cause = "stale-state"_cause,
       .format = "bf16",
       .recur = in_each_chunk(Kind::prefill, [](DeltaChunk& chunk) { chunk.has_memory = true; })},
      {.name = "drafts-not-rolled-back",
       .description = "Rejected drafts stay in the recurrent state",
       .cause = "draft-rollback"_cause,
       .format = "bf16",
       .recur = in_each_chunk(Kind::drafts, [](DeltaChunk& chunk) { chunk.kept = chunk.tokens; })},
      {.name = "dt-bias-dropped",
       .description = "The decay is worked out without dt_bias",
       .cause = "gating"_cause,
       .format = "bf16",
       .recur = misreads<DeltaRule>(
           [](DeltaRule& call) { std::ranges::fill(call.weights.dt_bias, 0); })},
  };
}

std::vector<PlantedFault> latent_faults() {
  return {
      {.name = "mla-rope-dropped",
       .description = "Only the latent part of each key is multiplied",
       .cause = "latent-rope"_cause,
       .format = "bf16",
       .attend_latent = misreads<LatentAttention>([](LatentAttention& call) {
         for (size_t i = 0; i < call.paged.q.size(); ++i) {
           call.paged.q[i] *= i % call.paged.cache.shape.head_size < call.rank ? 1 : 0;
         }
       })},
      {.name = "mla-scale-from-row",
       .description = "The softmax scale comes from the cache's row size",
       .cause = "softmax-scale"_cause,
       .format = "bf16",
       .attend_latent = misreads<LatentAttention>([](LatentAttention& call) {
         call.paged.scale = 1 / std::sqrt(call.paged.cache.shape.head_size);
       })},
      {.name = "mla-scale-dropped",
       .description = "The latent cache's scale is not applied",
       .cause = "global-scale-dropped"_cause,
       .format = "fp8",
       .attend_latent = misreads<LatentAttention>(
           [](LatentAttention& call) { drop(call.paged.cache.global(Side::k)); })},
  };
}

std::vector<PlantedFault> grouped_faults() {
  return {
      {.name = "empty-groups-skipped",
       .description = "A group with no rows does not advance the weights",
       .cause = "expert-offset"_cause,
       .multiply_groups = misreads<GroupedGemm>([](GroupedGemm& call) {
         std::erase(call.counts, 0);
         call.counts.resize(call.weights.size());
       })},
      {.name = "groups-share-a-scale",
       .description = "Every group has the first one's global scale",
       .cause = "global-scale-mixed-up"_cause,
       .format = "fp8",
       .multiply_groups = misreads<GroupedGemm>([](GroupedGemm& call) {
         for (Weights& weights : std::span(call.weights).subspan(1)) {
           weights.global = call.weights[0].global;
         }
       })},
  };
}

}  // namespace

std::vector<PlantedFault> layer_faults() {
  std::vector<PlantedFault> all = delta_faults();
  std::ranges::move(latent_faults(), std::back_inserter(all));
  std::ranges::move(grouped_faults(), std::back_inserter(all));
  return all;
}

}  // namespace quantgate
