#include "probes/common/comparison.hpp"
#include "probes/delta/calls.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

using enum DeltaStep::Kind;

void observe(Trials& trials) {
  compare_steps(trials, "prefills of 1 to 131",
                {{prefill, {new_sequence(0, 131), new_sequence(1, 1), new_sequence(2, 64)}}});
  compare_steps(trials, "3 value heads on a key head of 128", {{prefill, {new_sequence(0, 20)}}},
                {2, 6, 128, 128});
}

}  // namespace

ProbeKind delta_accuracy() {
  return {"delta/accuracy", "The gated delta rule and its convolution are right",
          "Gated delta rule: prefills of 1 to 131 tokens.", observe, judge_comparisons};
}

}  // namespace quantgate
