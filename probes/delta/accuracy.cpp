// The gated delta rule over an engine's steps. Its state shows only in later tokens, so each case
// goes on after what it tests.

#include <fmt/core.h>

#include <algorithm>

#include "probes/common/comparison.hpp"
#include "probes/common/inputs.hpp"
#include "probes/delta/mistakes.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

using Steps = std::vector<DeltaStep>;
using enum DeltaStep::Kind;

constexpr DeltaShape usual_shape{2, 4, 64, 64};

DeltaChunk begun(size_t slot, size_t tokens) {
  return {slot, tokens, tokens, false, false};
}

DeltaChunk more(size_t slot, size_t tokens = 1) {
  return {slot, tokens, tokens};
}

Steps drafts_of(size_t count) {
  const size_t half = (count + 1) / 2;
  return {{prefill, {begun(0, 9), begun(1, 2), begun(2, 5)}},
          {drafts, {{0, count, 1}, {1, count, count}, {2, count, half}}},
          {drafts, {{2, count, 1}, {0, count, half}}},
          {drafts, {{1, count, 1}, {0, count, count}, {2, count, 1}}}};
}

// Heads remember from ten tokens to a hundred.
DeltaRule random_call(const DeltaShape& shape, Steps steps, Random& random) {
  DeltaRule call{{shape, draw(random, shape.channels() * shape.taps, 0.5F),
                  draw(random, shape.value_heads, 0.7F), draw(random, shape.value_heads, 0.5F)},
                 std::move(steps)};
  std::ranges::for_each(call.weights.a_log, [](float& x) { x = round_to_bf16(x - 3); });
  call.x = draw(random, call.tokens() * shape.channels());
  call.a = draw(random, call.tokens() * shape.value_heads);
  call.b = draw(random, call.a.size());
  return call;
}

void run(Trials& trials, const std::string& name, const Steps& steps,
         const DeltaShape& shape = usual_shape) {
  trials.run(name, [&](Random& random) {
    return compare(trials.backend, random_call(shape, steps, random), delta_mistakes());
  });
}

void observe_accuracy(Trials& trials) {
  trials.backend.delta(trials.format);
  run(trials, "prefills of 1 to 131", {{prefill, {begun(0, 131), begun(1, 1), begun(2, 64)}}});
  run(trials, "3 value heads on a key head of 128", {{prefill, {begun(0, 20)}}}, {2, 6, 128, 128});
}

void observe_state(Trials& trials) {
  trials.backend.delta(trials.format);
  run(trials, "decode",
      {{prefill, {begun(2, 20), begun(0, 2), begun(1, 1)}},
       {decode, {more(0), more(1), more(2)}},
       {decode, {more(2), more(0)}}});
  run(trials, "chunked prefill",
      {{prefill, {begun(0, 30), begun(1, 5)}},
       {prefill, {more(1, 2), begun(2, 9), more(0, 70)}},
       {prefill, {more(1, 7)}}});
  run(trials, "a slot used again",
      {{prefill, {begun(0, 12)}}, {prefill, {begun(0, 3)}}, {decode, {more(0)}}});
  run(trials, "drafts of 4", drafts_of(4));
  if (const ModelShapes* model = trials.model; model != nullptr && model->delta) {
    run(trials, fmt::format("the model's heads, drafts of {}", model->step_tokens),
        drafts_of(model->step_tokens), *model->delta);
  }
}

}  // namespace

ProbeKind delta_accuracy() {
  return {"delta/accuracy", "The gated delta rule and its convolution are right",
          "Gated delta rule: prefills of 1 to 131 tokens.", observe_accuracy, judge_comparisons};
}

ProbeKind delta_state() {
  return {"delta/state", "Its state is carried over, cleared and rolled back",
          "Recurrent state: decode, chunked prefill, a slot used again, and rejected drafts.",
          observe_state, judge_comparisons};
}

}  // namespace quantgate
