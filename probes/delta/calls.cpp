#include "probes/delta/calls.hpp"

#include <algorithm>

#include "probes/common/inputs.hpp"
#include "probes/delta/mistakes.hpp"

namespace quantgate {
namespace {

// Heads remember from ten tokens to a hundred.
DeltaRule random_call(const DeltaShape& shape, std::vector<DeltaStep> steps, Random& random) {
  DeltaRule call{{shape, draw(random, shape.channels() * shape.taps, 0.5F),
                  draw(random, shape.value_heads, 0.7F), draw(random, shape.value_heads, 0.5F)},
                 std::move(steps)};
  std::ranges::for_each(call.weights.a_log, [](float& x) { x = round_to_bf16(x - 3); });
  call.x = draw(random, call.tokens() * shape.channels());
  call.a = draw(random, call.tokens() * shape.value_heads);
  call.b = draw(random, call.a.size());
  return call;
}

}  // namespace

void compare_steps(Trials& trials, const std::string& name, const std::vector<DeltaStep>& steps,
                   const DeltaShape& shape) {
  trials.backend.delta(trials.format);  // throws if it has none
  trials.run(name, [&](Random& random) {
    return compare(trials.backend, random_call(shape, steps, random), delta_mistakes());
  });
}

}  // namespace quantgate
