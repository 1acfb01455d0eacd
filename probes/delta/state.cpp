// A recurrent state shows only in later tokens, so each case goes on after what it tests.

#include <fmt/core.h>

#include "probes/common/comparison.hpp"
#include "probes/delta/calls.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

using enum DeltaStep::Kind;

DeltaChunk more(size_t slot, size_t tokens = 1) {
  return {slot, tokens, tokens};
}

std::vector<DeltaStep> drafts_of(size_t count) {
  const size_t half = (count + 1) / 2;
  return {{prefill, {new_sequence(0, 9), new_sequence(1, 2), new_sequence(2, 5)}},
          {drafts, {{0, count, 1}, {1, count, count}, {2, count, half}}},
          {drafts, {{2, count, 1}, {0, count, half}}},
          {drafts, {{1, count, 1}, {0, count, count}, {2, count, 1}}}};
}

void observe(Trials& trials) {
  compare_steps(trials, "decode",
                {{prefill, {new_sequence(2, 20), new_sequence(0, 2), new_sequence(1, 1)}},
                 {decode, {more(0), more(1), more(2)}},
                 {decode, {more(2), more(0)}}});
  compare_steps(trials, "chunked prefill",
                {{prefill, {new_sequence(0, 30), new_sequence(1, 5)}},
                 {prefill, {more(1, 2), new_sequence(2, 9), more(0, 70)}},
                 {prefill, {more(1, 7)}}});
  compare_steps(
      trials, "a slot used again",
      {{prefill, {new_sequence(0, 12)}}, {prefill, {new_sequence(0, 3)}}, {decode, {more(0)}}});
  compare_steps(trials, "drafts of 4", drafts_of(4));
  if (const ModelShapes* model = trials.model; model != nullptr && model->delta) {
    compare_steps(trials, fmt::format("the model's heads, drafts of {}", model->step_tokens),
                  drafts_of(model->step_tokens), *model->delta);
  }
}

}  // namespace

ProbeKind delta_state() {
  return {"delta/state", "Its state is carried over, cleared and rolled back",
          "Recurrent state: decode, chunked prefill, a slot used again, and rejected drafts.",
          observe, judge_comparisons};
}

}  // namespace quantgate
