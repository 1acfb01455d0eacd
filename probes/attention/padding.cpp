#include <fmt/core.h>

#include <cmath>

#include "probes/attention/calls.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

void fill_unused_slots(PagedAttention& call, float element, float scale) {
  const ScaleGrid grid = call.cache.grid();
  const Quantized token =
      uniform(call.cache.format.encoding.block, grid.heads * grid.groups, element, scale);
  const std::vector<bool> used = slots_in_use(call);
  for (size_t slot = 0; slot < used.size(); ++slot) {
    if (!used[slot]) {
      call.cache.store(Side::k, token, slot);
      call.cache.store(Side::v, token, slot);
    }
  }
}

void observe(Trials& trials) {
  const ReaderConventions conventions = trials.backend.reader(trials.format);
  const BlockFormat& format = conventions.cache.encoding.block;
  const auto add = [&](std::string_view poison, float element, float scale) {
    for (const Batch& batch :
         {Batch{"decode", {{1, 37}, {1, 2}, {1, 81}}},
          Batch{"prefill", {{67, 67}, {5, 21}}, 2, 1, 64},
          Batch{"drafts of 4", {{4, 35}, {4, 70}}, 4, 2, 64, 32, Draft::causal}}) {
      trials.run(fmt::format("{}, {} padding", batch.name, poison), [&](Random& random) {
        PagedAttention call = random_call(conventions, batch, random);
        fill_unused_slots(call, element, scale);
        return compare(
            trials.backend, call,
            {{"padding"_cause,
              "slots that hold no key are read, for the output is right once they are zero",
              [](PagedAttention& clean) { fill_unused_slots(clean, 0, 1); },
              Lead<PagedAttention>::Test::kernel}});
      });
    }
  };
  add("large", format.has_scales() ? format.peak() : 448, 128);
  if (conventions.ignores_nan_padding) {
    add("NaN", format.has_scales() ? 1 : NAN, NAN);
  } else {
    trials.skip("NaN padding", "this kernel needs its unused slots finite");
  }
}

}  // namespace

ProbeKind attention_padding() {
  return {"attention/padding", "Slots that hold no key do not matter",
          "Padding: last pages' tails and unused pages.", observe, judge_comparisons};
}

}  // namespace quantgate
