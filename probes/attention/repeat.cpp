#include <algorithm>

#include "probes/attention/calls.hpp"
#include "probes/common/repeatability.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

void observe(Trials& trials) {
  const ReaderConventions conventions = trials.backend.reader(trials.format);
  trials.run("a ragged batch", [&](Random& random) {
    const PagedAttention call =
        random_call(conventions, {"", {{1, 50}, {4, 90}, {1, 33}, {1, 140}}}, random);
    RepeatPlan<PagedAttention> plan{call, conventions.repeatable,
                                    random_call(conventions, {"", {{9, 70}, {1, 200}}}, random)};
    plan.disturbance.cache.write(Side::v, draw(random, plan.disturbance.cache.shape.values(), 64));
    const float* q = call.q.data();
    for (const Sequence& sequence : call.sequences) {
      plan.alone.push_back(call);
      plan.alone.back().sequences = {sequence};
      plan.alone.back().q.assign(q, q + sequence.queries * call.row_values());
      q += plan.alone.back().q.size();
    }
    const auto changed = [&](const char* what) -> PagedAttention& {
      return plan.changes.emplace_back(what, call).second;
    };
    changed("lengths").sequences[0].keys += 9;
    changed("window").window = 20;
    changed("softmax scale").scale *= 0.5;
    std::vector<Sequence>& swapped = changed("page table").sequences;
    std::swap(swapped[0].pages[0], swapped[1].pages[0]);
    std::ranges::for_each(changed("global scales").cache.global(Side::v).values,
                          [](float& scale) { scale *= 2; });
    return measure_repeats(trials, plan);
  });
}

}  // namespace

ProbeKind attention_repeat() {
  return {"attention/repeat", "Attention does not depend on the run, earlier calls or the batch",
          repeat_reach("Attention"), observe, judge_repeats};
}

}  // namespace quantgate
