#include "probes/delta/mistakes.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace quantgate {
namespace {

using Change = Lead<DeltaRule>::Change;
using Kind = DeltaStep::Kind;

Change in_chunks(std::optional<Kind> kind, void (*change)(DeltaChunk&)) {
  return [kind, change](DeltaRule& call) {
    for (DeltaStep& step : call.steps) {
      if (kind.value_or(step.kind) == step.kind) {
        std::ranges::for_each(step.chunks, change);
      }
    }
  };
}

void reverse_taps(DeltaRule& call) {
  const size_t taps = call.weights.shape.taps;
  for (size_t start = 0; start < call.weights.filters.size(); start += taps) {
    std::reverse(&call.weights.filters[start], &call.weights.filters[start] + taps);
  }
}

}  // namespace

Leads<DeltaRule> delta_mistakes() {
  Leads<DeltaRule> leads;
  for (const auto& [kind, when] : {std::pair{std::optional<Kind>(), "each step"},
                                   {Kind::prefill, "each chunk of a prefill"},
                                   {Kind::decode, "each decode step"},
                                   {Kind::drafts, "each step of drafts"}}) {
    leads.insert(
        leads.end(),
        {{"recurrent-state"_cause, fmt::format("{} starts from an empty state", when),
          in_chunks(kind, [](DeltaChunk& chunk) { chunk.has_memory = false; })},
         {"convolution"_cause, fmt::format("{} forgets the convolution's last inputs", when),
          in_chunks(kind, [](DeltaChunk& chunk) { chunk.has_window = false; })},
         {"recurrent-state"_cause, fmt::format("{} is taken for a new sequence", when),
          in_chunks(kind,
                    [](DeltaChunk& chunk) { chunk.has_window = chunk.has_memory = false; })}});
  }
  leads.insert(
      leads.end(),
      {{"stale-state"_cause, "a new sequence starts from the state that its slot holds",
        in_chunks({}, [](DeltaChunk& chunk) { chunk.has_memory = true; })},
       {"stale-state"_cause, "a new sequence goes on from the last one in its slot",
        in_chunks({}, [](DeltaChunk& chunk) { chunk.has_window = chunk.has_memory = true; })},
       {"draft-rollback"_cause, "rejected drafts stay in the state",
        in_chunks(Kind::drafts, [](DeltaChunk& chunk) { chunk.kept = chunk.tokens; })},
       {"draft-rollback"_cause, "accepted drafts are rolled back too",
        in_chunks(Kind::drafts, [](DeltaChunk& chunk) { chunk.kept = 1; })},
       {"convolution"_cause, "the convolution's taps are reversed", reverse_taps},
       {"gating"_cause, "the state does not decay",
        [](DeltaRule& call) { std::ranges::fill(call.weights.a_log, -100); }},
       {"gating"_cause, "dt_bias is dropped",
        [](DeltaRule& call) { std::ranges::fill(call.weights.dt_bias, 0); }},
       {"gating"_cause, "the gates a and b have changed places",
        [](DeltaRule& call) { std::swap(call.a, call.b); }}});
  return leads;
}

}  // namespace quantgate
