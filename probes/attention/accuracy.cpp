// Attention on ordinary data, against the reference on the same bytes: for what no designed input
// was designed to see.

#include <fmt/core.h>
#include <algorithm>

#include "probes/attention/calls.hpp"
#include "probes/common/scale_route.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

std::vector<Batch> batches(Trials& trials, size_t smallest_head) {
  const bool full = trials.full;
  std::vector<Batch> all = {
      {"ragged decode", {{1, 150}, {1, 48}, {1, 77}, {1, 33}}, 8, 2},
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
  Batch many{"70 sequences", {}, 2, 1, 64};
  for (size_t keys = 1; keys <= 64; ++keys) {
    many.lengths.push_back({1, keys});
  }
  many.lengths.insert(many.lengths.end(),
                      {{1, 127}, {1, 128}, {1, 129}, {1, 255}, {1, 256}, {1, 257}});
  all.push_back(many);
  if (const std::optional<Batch> serving = serving_batch(trials)) {
    all.push_back(*serving);
    all.push_back(*serving);
    all.back().name = fmt::format("prefill beside decode, {}/{} heads of {}", serving->q_heads,
                                  serving->kv_heads, serving->head_size);
    all.back().lengths = {{1, 300}, {21, 90}, {1, 17}};
    all.back().draft = Draft::none;
  }
  for (const PagedShape& shape : scale_map_shapes(full)) {
    const std::vector<Lengths> lengths = full ? std::vector<Lengths>{{1, 257}, {70, 131}, {3, 64}}
                                              : std::vector<Lengths>{{1, 21}, {3, 7}};
    if (shape.head_size >= smallest_head) {
      all.push_back({describe(shape), lengths, 2 * shape.heads, shape.heads, shape.head_size,
                     shape.page_size});
      all.back().names_its_shape = true;
    } else {
      trials.skip(describe(shape),
                  fmt::format("the kernel takes head sizes from {}", smallest_head));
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

// To the logits, that is the same as in K.
void swap_neighbours_of_q(PagedAttention& call) {
  for (size_t i = 0; i < call.q.size(); i += 2) {
    std::swap(call.q[i], call.q[i + 1]);
  }
}

// Its block scales are then E4M3 subnormals, or near them.
void shrink_into_subnormals(PagedAttention& call, KeysAndValues& values) {
  for (std::vector<float>* side : {&values.k, &values.v}) {
    std::ranges::for_each(*side, [](float& x) { x /= 32; });
  }
  call.scale *= 32;
}

void observe(Trials& trials) {
  const ReaderConventions conventions = trials.backend.reader(trials.format);
  const Leads<PagedAttention> leads = {
      {"page-table"_cause, "the output is right only when the pages are in order",
       put_pages_in_order, Lead<PagedAttention>::Test::kernel},
      {"element-order"_cause, "K's neighbouring elements have changed places",
       swap_neighbours_of_q}};
  const std::vector<Batch> all = batches(trials, conventions.smallest_head);
  for (const Batch& batch : all) {
    trials.run(batch.name, [&](Random& random) {
      PagedAttention call = blank_call(conventions, batch, random);
      const KeysAndValues values = draw_operands(call, batch.input, random);
      fit_global_scales(call.cache, values, conventions);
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

}  // namespace

ProbeKind attention_accuracy() {
  return {"attention/accuracy",
          "Attention is as close to the truth as BF16 allows",
          "Attention error: decode, prefill, drafts and windows over shuffled pages, at 12 shapes, "
          "and a batch of drafts up to 2K keys.",
          observe,
          judge_comparisons,
          Needs::nothing,
          2};
}

}  // namespace quantgate
