// Faults in which keys attention sees.

#include "probes/faults/faults.hpp"

namespace quantgate {
namespace {

using Call = PagedAttention;

FaultyKernel<Call> in_each_sequence(void (*change)(Sequence&, size_t page_size)) {
  return misreads<Call>([change](Call& call) {
    for (Sequence& sequence : call.sequences) {
      change(sequence, call.cache.shape.page_size);
    }
  });
}

void show_all_drafts(Sequence& sequence, size_t /*page_size*/) {
  sequence.draft = DraftMask::full(sequence.draft.queries);
}

void repeat_the_first_word(Sequence& sequence, size_t /*page_size*/) {
  std::vector<uint16_t>& words = sequence.draft.words;
  for (size_t i = 0; i < words.size(); ++i) {
    words[i] = words[i - i % sequence.draft.words_per_row()];
  }
}

void drop_a_partial_last_page(Sequence& sequence, size_t page_size) {
  if (sequence.queries == 1 && sequence.keys > page_size) {
    sequence.keys -= sequence.keys % page_size;
  }
}

void read_all_of_the_last_page(Sequence& sequence, size_t page_size) {
  sequence.keys = sequence.queries == 1 ? sequence.pages.size() * page_size : sequence.keys;
}

void take_pages_as_consecutive(Call& call) {
  for (Sequence& sequence : call.sequences) {
    for (size_t i = 0; i < sequence.pages.size(); ++i) {
      sequence.pages[i] = (sequence.pages[0] + i) % call.cache.shape.pages;
    }
  }
}

// The last key takes its place, and the sequence is one shorter.
void lose_key_70000(Call& call) {
  Sequence& sequence = call.sequences[0];
  if (sequence.keys <= 70000 || sequence.queries > 1) {
    return;
  }
  const size_t page_size = call.cache.shape.page_size;
  for (const Side side : both_sides) {
    call.cache.store(side, call.cache.load(side, sequence.slot_of(sequence.keys - 1, page_size), 1),
                     sequence.slot_of(70000, page_size));
  }
  --sequence.keys;
}

template <auto part>
void keep_captured(GraphReplay& call) {
  for (size_t i = 0; i < call.replayed.sequences.size(); ++i) {
    call.replayed.sequences[i].*part = call.captured.sequences[i].*part;
  }
}

}  // namespace

std::vector<PlantedFault> mask_faults() {
  return {
      {.name = "draft-mask-missing",
       .description = "Draft tokens all see each other",
       .attend = in_each_sequence(show_all_drafts),
       .cause = "draft-mask"_cause},
      {.name = "draft-mask-ignored",
       .description = "Drafts are causal, whatever their mask",
       .attend = in_each_sequence([](Sequence& sequence, size_t) { sequence.draft = {}; }),
       .cause = "draft-mask"_cause,
       .format = "fp8"},
      {.name = "draft-mask-16-bits",
       .description = "Only a draft mask's first word is read",
       .attend = in_each_sequence(repeat_the_first_word),
       .cause = "draft-mask"_cause,
       .format = "fp8"},
      {.name = "causal-mask-missing",
       .description = "Prefill is not causal",
       .attend = misreads<Call>([](Call& call) { call.causal = false; }),
       .cause = "causal-mask"_cause,
       .format = "bf16"},
      {.name = "window-plus-one",
       .description = "W is passed where W - 1 is wanted",
       .attend = misreads<Call>([](Call& call) { call.window += call.window > 0 ? 1 : 0; }),
       .cause = "window"_cause,
       .format = "bf16"},
      {.name = "window-ignored",
       .description = "The window is ignored",
       .attend = misreads<Call>([](Call& call) { call.window = 0; }),
       .cause = "window"_cause,
       .format = "fp8"},
      {.name = "last-page-dropped",
       .description = "Decode skips a partial last page",
       .attend = in_each_sequence(drop_a_partial_last_page),
       .cause = "last-page"_cause},
      {.name = "last-page-overread",
       .description = "Decode reads all of the last page",
       .attend = in_each_sequence(read_all_of_the_last_page),
       .cause = "last-page"_cause,
       .format = "fp8"},
      {.name = "page-table-ignored",
       .description = "Pages are taken to follow the first",
       .attend = misreads<Call>(take_pages_as_consecutive),
       .cause = "page-table"_cause,
       .format = "fp8"},
      {.name = "page-number-wraps",
       .description = "Page numbers have 12 bits",
       .attend = in_each_sequence([](Sequence& sequence, size_t) {
         std::ranges::for_each(sequence.pages, [](size_t& page) { page %= 4096; });
       }),
       .cause = "page-table"_cause,
       .format = "fp8"},
      {.name = "context-cut",
       .description = "Decode stops at 64K keys",
       .attend = in_each_sequence([](Sequence& sequence, size_t) {
         sequence.keys = std::min<size_t>(sequence.keys, 65536);
       }),
       .cause = "keys-dropped"_cause,
       .format = "fp8"},
      {.name = "one-key-lost",
       .description = "Decode skips key 70,000",
       .attend = misreads<Call>(lose_key_70000),
       .cause = "keys-dropped"_cause,
       .format = "fp8"},
      {.name = "graph-freezes-lengths",
       .description = "A CUDA graph keeps the lengths that it was captured with",
       .cause = "graph-replay"_cause,
       .format = "fp8",
       .freeze = keep_captured<&Sequence::keys>},
      {.name = "graph-freezes-pages",
       .description = "A CUDA graph keeps the page table that it was captured with",
       .cause = "graph-replay"_cause,
       .format = "fp8",
       .freeze = keep_captured<&Sequence::pages>},
  };
}

}  // namespace quantgate
