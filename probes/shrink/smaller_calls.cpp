#include "probes/shrink/smaller_calls.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "core/text.hpp"

namespace quantgate {
namespace {

struct Range {
  size_t first = 0;
  size_t count = 0;
};

// What is left of a dimension once a share of it is cut off one end.
struct Cut {
  size_t share;  // 2 is a half
  bool from_the_front;

  std::optional<Range> of(size_t size, size_t multiple = 1) const {
    const size_t gone = size / share / multiple * multiple;
    return gone == 0 ? std::nullopt : std::optional(Range{from_the_front ? gone : 0, size - gone});
  }
};

template <class T>
std::vector<T> block_of(const std::vector<T>& matrix, size_t width, Range rows, Range columns) {
  std::vector<T> block;
  for (size_t row = rows.first; row < rows.first + rows.count; ++row) {
    const auto part = std::span(matrix).subspan(row * width + columns.first, columns.count);
    block.insert(block.end(), part.begin(), part.end());
  }
  return block;
}

template <class T>
std::vector<T> rows_of(const std::vector<T>& matrix, size_t width, Range rows) {
  return block_of(matrix, width, rows, {0, width});
}

// With the global scales of those heads.
PagedCache empty_cache_like(const PagedCache& cache, size_t pages, Range heads) {
  PagedCache smaller(cache.format,
                     {pages, cache.shape.page_size, heads.count, cache.shape.head_size});
  for (const Side side : both_sides) {
    const std::vector<float>& scales = cache.global(side).values;
    smaller.global(side).values = scales.size() > 1 ? rows_of(scales, 1, heads) : scales;
  }
  return smaller;
}

// A part of one sequence of an attention call.
struct Slice {
  size_t sequence;
  Range queries;
  Range keys;
  Range q_heads;  // whole groups, or a part of one
};

Slice whole(const PagedAttention& call, size_t sequence) {
  const Sequence& one = call.sequences.at(sequence);
  return {sequence, {0, one.queries}, {0, one.keys}, {0, call.q_heads}};
}

PagedAttention sliced(const PagedAttention& call, const Slice& slice) {
  const PagedShape& shape = call.cache.shape;
  const Sequence& sequence = call.sequences.at(slice.sequence);
  const size_t group = call.q_heads / shape.heads;
  const Range heads{slice.q_heads.first / group, std::max<size_t>(slice.q_heads.count / group, 1)};
  const auto channels = [&](Range of) {
    return Range{of.first * shape.head_size, of.count * shape.head_size};
  };
  size_t row = slice.queries.first;
  for (size_t earlier = 0; earlier < slice.sequence; ++earlier) {
    row += call.sequences[earlier].queries;
  }
  std::vector<size_t> pages((slice.keys.count + shape.page_size - 1) / shape.page_size);
  std::iota(pages.begin(), pages.end(), 0);
  PagedAttention smaller{
      empty_cache_like(call.cache, pages.size(), heads),
      slice.q_heads.count,
      {{slice.queries.count, slice.keys.count, pages, sequence.draft}},
      block_of(call.q, call.row_values(), {row, slice.queries.count}, channels(slice.q_heads)),
      call.scale,
      call.causal,
      call.window,
      call.soft_cap,
      call.sinks.empty() ? call.sinks : rows_of(call.sinks, 1, slice.q_heads),
      call.query_format};
  for (const Side side : both_sides) {
    smaller.cache.write(side, block_of(gather(call.cache, side, sequence), shape.token_values(),
                                       slice.keys, channels(heads)));
  }
  return smaller;
}

using Smaller = std::optional<KernelCall>;

Smaller fewer_sequences(const PagedAttention& call, Cut cut) {
  const auto kept = cut.of(call.sequences.size());
  if (!kept) {
    return std::nullopt;
  }
  Range rows;
  for (size_t i = 0; i < kept->first + kept->count; ++i) {
    (i < kept->first ? rows.first : rows.count) += call.sequences[i].queries;
  }
  PagedAttention smaller = call;
  smaller.sequences = rows_of(call.sequences, 1, *kept);
  smaller.q = rows_of(call.q, call.row_values(), rows);
  return smaller;
}

Smaller fewer_heads(const PagedAttention& call, Cut cut) {
  const size_t heads = call.cache.shape.heads;
  const auto kept = cut.of(call.q_heads, heads == 1 ? 1 : call.q_heads / heads);
  if (!kept || call.sequences.size() > 1) {
    return std::nullopt;
  }
  Slice slice = whole(call, 0);
  slice.q_heads = *kept;
  return sliced(call, slice);
}

Smaller fewer_queries(const PagedAttention& call, Cut cut) {
  const Sequence& sequence = call.sequences.at(0);
  const auto kept = cut.of(sequence.queries);
  if (!kept || call.sequences.size() > 1 || sequence.draft.queries > 0) {
    return std::nullopt;
  }
  Slice slice = whole(call, 0);
  slice.queries = *kept;
  // The queries are the last tokens, so later ones take their keys with them.
  slice.keys.count -= sequence.queries - kept->first - kept->count;
  return sliced(call, slice);
}

Smaller fewer_keys(const PagedAttention& call, Cut cut) {
  const auto kept = cut.of(call.sequences.at(0).keys);
  if (!kept || call.sequences.size() > 1 || kept->count < call.sequences[0].queries) {
    return std::nullopt;
  }
  Slice slice = whole(call, 0);
  slice.keys = *kept;
  return sliced(call, slice);
}

Smaller fewer_written_tokens(const PagedWrite& call, Cut cut) {
  const auto kept = cut.of(call.slots.size());
  const size_t width = call.cache.shape.token_values();
  return kept ? Smaller(PagedWrite{call.cache, rows_of(call.k, width, *kept),
                                   rows_of(call.v, width, *kept), rows_of(call.slots, 1, *kept),
                                   call.pages_before})
              : std::nullopt;
}

// Each token keeps its place within its page, and the pages are the first ones.
Smaller smaller_cache(const PagedWrite& call, Cut cut) {
  const PagedShape& shape = call.cache.shape;
  const auto page_size = static_cast<int64_t>(shape.page_size);
  std::map<int64_t, int64_t> pages;
  std::vector<int64_t> slots = call.slots;
  for (int64_t& slot : slots) {
    if (slot >= 0) {
      const int64_t page = pages.try_emplace(slot / page_size, pages.size()).first->second;
      slot = page * page_size + slot % page_size;
    }
  }
  const Range heads = cut.of(shape.heads).value_or(Range{0, shape.heads});
  if (pages.empty() || (pages.size() == shape.pages && heads.count == shape.heads)) {
    return std::nullopt;
  }
  const Range channels{heads.first * shape.head_size, heads.count * shape.head_size};
  return PagedWrite{empty_cache_like(call.cache, pages.size(), heads),
                    block_of(call.k, shape.token_values(), {0, slots.size()}, channels),
                    block_of(call.v, shape.token_values(), {0, slots.size()}, channels), slots,
                    call.pages_before};
}

// Every kernel takes sizes that are multiples of this.
constexpr size_t tile = 128;

Gemm with_weights(const Gemm& call, Range rows, Range columns) {
  const Weights& weights = call.weights;
  Gemm smaller{{weights.format, rows.count, columns.count},
               block_of(call.x, weights.columns, {0, call.tokens()}, columns),
               call.activations,
               call.activation_scale};
  smaller.weights.write(block_of(weights.read(), weights.columns, rows, columns));
  return smaller;
}

Smaller fewer_outputs(const Gemm& call, Cut cut) {
  const auto kept = cut.of(call.weights.rows, tile);
  return kept ? Smaller(with_weights(call, *kept, {0, call.weights.columns})) : std::nullopt;
}

Smaller fewer_inputs(const Gemm& call, Cut cut) {
  const auto kept = cut.of(call.weights.columns, tile);
  return kept ? Smaller(with_weights(call, {0, call.weights.rows}, *kept)) : std::nullopt;
}

template <class Call>
Smaller fewer_tokens(const Call& call, Cut cut) {
  const auto kept = cut.of(call.tokens());
  if (!kept) {
    return std::nullopt;
  }
  Call smaller = call;
  smaller.x = rows_of(call.x, call.x.size() / call.tokens(), *kept);
  if constexpr (std::is_same_v<Call, Moe>) {
    smaller.logits = rows_of(call.logits, call.experts.size(), *kept);
  }
  return smaller;
}

Smaller fewer_rows(const Quantization& call, Cut cut) {
  const Weights& weights = call.weights;
  const auto kept = cut.of(weights.rows);
  if (!kept || weights.global.values.size() > 1) {
    return std::nullopt;
  }
  Quantization smaller{{weights.format, kept->count, weights.columns},
                       rows_of(call.x, weights.columns, *kept)};
  smaller.weights.global.values = weights.global.values;
  return smaller;
}

template <class Call>
void add(std::vector<Reduction>& all, const KernelCall& call, Smaller (*reduce)(const Call&, Cut),
         size_t share = 2) {
  for (const bool from_the_front : {false, true}) {
    if (std::holds_alternative<Call>(call)) {
      all.emplace_back([reduce, cut = Cut{share, from_the_front}](const KernelCall& one) {
        return reduce(std::get<Call>(one), cut);
      });
    }
  }
}

std::string shape_of(const PagedAttention& call) {
  size_t keys = 0;
  for (const Sequence& sequence : call.sequences) {
    keys += sequence.keys;
  }
  const PagedShape& shape = call.cache.shape;
  return fmt::format(
      "attention in {}: {} over {}{}, {} on {} of size {}", call.cache.format.encoding.block.name,
      count_of(call.q.size() / call.row_values(), "query", "queries"),
      count_of(keys, "key", "keys"),
      call.sequences.size() > 1 ? fmt::format(" in {} sequences", call.sequences.size()) : "",
      count_of(call.q_heads, "head", "heads"), count_of(shape.heads, "KV head", "KV heads"),
      shape.head_size);
}

std::string shape_of(const GraphReplay& call) {
  return "a replayed graph of " + shape_of(call.replayed);
}

std::string shape_of(const PagedWrite& call) {
  const PagedShape& shape = call.cache.shape;
  return fmt::format("a cache write in {}: {}, {} of size {}, into {} of {}",
                     call.cache.format.encoding.block.name,
                     count_of(call.slots.size(), "token", "tokens"),
                     count_of(shape.heads, "KV head", "KV heads"), shape.head_size,
                     count_of(shape.pages, "page", "pages"), shape.page_size);
}

std::string shape_of(const Quantization& call) {
  return fmt::format("quantizing {} x {} values to {}", call.weights.rows, call.weights.columns,
                     call.weights.format.encoding.block.name);
}

std::string shape_of(const Gemm& call) {
  return fmt::format("a GEMM in {}: M {}, N {}, K {}", call.weights.format.encoding.block.name,
                     call.tokens(), call.weights.rows, call.weights.columns);
}

std::string shape_of(const Moe& call) {
  return fmt::format("an MoE in {}: {}, {} of {} experts, hidden size {}, inner size {}",
                     call.experts.at(0).down.format.encoding.block.name,
                     count_of(call.tokens(), "token", "tokens"), call.routing.top_k,
                     call.experts.size(), call.hidden(), call.inner());
}

std::string shape_of(const GroupedGemm& call) {
  const Weights& first = call.weights.at(0);
  return fmt::format("a grouped GEMM in {}: M {} in {}, N {}, K {}",
                     first.format.encoding.block.name, call.tokens(),
                     count_of(call.counts.size(), "group", "groups"), first.rows, first.columns);
}

std::string shape_of(const LatentAttention& call) {
  return "latent " + shape_of(call.paged);
}

std::string shape_of(const DeltaRule& call) {
  return fmt::format("the gated delta rule: {} in {}, {} value heads of size {}",
                     count_of(call.tokens(), "token", "tokens"),
                     count_of(call.steps.size(), "step", "steps"), call.weights.shape.value_heads,
                     call.weights.shape.value_size);
}

}  // namespace

std::vector<Reduction> reductions_for(const KernelCall& call) {
  std::vector<Reduction> all;
  for (const auto reduce : {fewer_sequences, fewer_heads, fewer_queries, fewer_keys}) {
    add(all, call, reduce);
  }
  add(all, call, fewer_keys, 8);
  add(all, call, fewer_written_tokens);
  add(all, call, smaller_cache);
  for (const auto reduce : {fewer_tokens<Gemm>, fewer_outputs, fewer_inputs}) {
    add(all, call, reduce);
  }
  add(all, call, fewer_tokens<Moe>);
  add(all, call, fewer_rows);
  return all;
}

std::string describe_call(const KernelCall& call) {
  return std::visit([](const auto& one) { return shape_of(one); }, call);
}

}  // namespace quantgate
