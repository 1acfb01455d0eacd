// Attention on ordinary data, against the reference on the same bytes: for what no designed input
// was designed to see.

#include <fmt/core.h>

#include <algorithm>

#include "probes/attention/calls.hpp"
#include "probes/kinds.hpp"
#include "probes/repeatability.hpp"

namespace quantgate {
namespace {

std::vector<Batch> batches(bool full) {
  std::vector<Batch> all = {
      {"ragged decode", {{1, 150}, {1, 16}, {1, 1}, {1, 77}, {1, 33}}, 8, 2},
      {"prefill", {{113, 113}}, 2, 1},
      {"prefill beside decode", {{35, 203}, {1, 50}, {7, 7}}, 4, 4, 64, 32},
      {"drafts of 4", {{4, 99}, {4, 18}}, 8, 1, 256, 64, Draft::causal},
      {"a tree of 19 drafts", {{19, 70}}, 8, 8, 64, 16, Draft::tree},
      {.name = "window of 40", .lengths = {{1, 130}, {9, 60}}, .window = 40},
      {.name = "outlier channels",
       .lengths = {{1, 120}, {12, 50}},
       .input = Input::outlier_channels},
      {.name = "mixed magnitudes",
       .lengths = {{1, 120}, {12, 50}},
       .input = Input::mixed_magnitudes},
  };
  for (const size_t head_size : {64, 128, 256}) {
    for (const size_t kv_heads : {1, 2, 4, 8}) {
      for (const size_t page_size : {16, 32, 64, 128}) {
        if (full) {
          all.push_back({fmt::format("head size {}, KV heads {}, pages of {}", head_size, kv_heads,
                                     page_size),
                         {{1, 257}, {70, 131}, {3, 64}},
                         2 * kv_heads,
                         kv_heads,
                         head_size,
                         page_size});
        }
      }
    }
  }
  return all;
}

// Moves the pages so that the page tables count upward from 0.
void put_pages_in_order(PagedAttention& call) {
  const std::vector<uint8_t> shuffled = call.cache.bytes;
  const size_t page_bytes = 2 * call.cache.side_bytes();
  size_t next = 0;
  for (Sequence& sequence : call.sequences) {
    for (size_t& page : sequence.pages) {
      std::copy_n(&shuffled[page * page_bytes], page_bytes, &call.cache.bytes[next * page_bytes]);
      page = next++;
    }
  }
}

// Its block scales are then E4M3 subnormals, or near them.
void shrink_into_subnormals(PagedAttention& call, KeysAndValues& values) {
  for (std::vector<float>* side : {&values.k, &values.v}) {
    std::ranges::for_each(*side, [](float& x) { x /= 32; });
  }
  call.scale *= 32;
}

void observe_accuracy(Trials& trials) {
  const ReaderConventions conventions = trials.backend.reader(trials.format);
  const Leads<PagedAttention> leads = {{cause::page_table,
                                        "the output is right only when the pages are in order",
                                        put_pages_in_order, Lead<PagedAttention>::Test::kernel}};
  const std::vector<Batch> all = batches(trials.full);
  for (const Batch& batch : all) {
    trials.run(batch.name, [&](Random& random) {
      PagedAttention call = blank_call(conventions, batch, random);
      const KeysAndValues values = draw_operands(call, batch.input, random);
      fit_global_scales(call.cache, values);
      write_cache(call, values);
      const std::optional exact =
          &batch == all.data() ? std::optional(unquantized(call, values)) : std::nullopt;
      return Comparison(trials.backend, call).measure(leads, exact ? &*exact : nullptr);
    });
  }
  trials.run("small values", [&](Random& random) {
    PagedAttention call = blank_call(conventions, {"", {{1, 90}, {6, 40}}}, random);
    KeysAndValues values = draw_operands(call, Input::gaussian, random);
    shrink_into_subnormals(call, values);
    write_cache(call, values);
    return compare(trials.backend, call, leads);
  });
}

void observe_repeats(Trials& trials) {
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
    return measure_repeats(trials.backend, plan, trials.full ? 250 : 6);
  });
}

}  // namespace

ProbeKind attention_accuracy() {
  return {
      "accuracy", "Attention is as close to the truth as BF16 allows",
      "Attention error: decode, prefill, drafts and windows over shuffled pages, up to 203 keys.",
      observe_accuracy, judge_comparisons};
}

ProbeKind attention_repeat() {
  return {"repeat", "Attention does not depend on the run, earlier calls or the batch",
          std::string(repeat_reach), observe_repeats, judge_repeats};
}

}  // namespace quantgate
