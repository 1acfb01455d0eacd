#pragma once

#include <vector>

#include "reference/paged_cache.hpp"
#include "reference/precision.hpp"
#include "reference/visibility.hpp"

namespace quantgate {

// One request of a batch. Prefill has as many queries as keys, decode has one, and a speculative
// step has a few, with a draft mask.
struct Sequence {
  size_t queries;
  size_t keys;  // the queries' own included
  std::vector<size_t> pages;
  DraftMask draft;

  size_t slot_of(size_t key, size_t page_size) const {
    return pages.at(key / page_size) * page_size + key % page_size;
  }
};

// One call of attention over a paged cache. DenseAttention defines the terms.
struct PagedAttention {
  PagedCache cache;
  size_t q_heads;
  std::vector<Sequence> sequences;
  std::vector<float> q;  // [all the sequences' queries, q_heads, head_size]
  double scale = 1;
  bool causal = true;
  size_t window = 0;
  double soft_cap = 0;
  std::vector<float> sinks;
  ActivationFormat query_format;
  size_t pages_before = 0;  // in the pool, ahead of the cache's own; they are never touched

  size_t row_values() const { return q_heads * cache.shape.head_size; }
  Visibility visibility(const Sequence& sequence) const {
    return {sequence.queries, sequence.keys, causal, window, sequence.draft};
  }
};

// Attention captured in a CUDA graph for one call, and replayed for another. They differ only in
// what lies in memory: q, the cache's bytes, the sequences' keys and their pages.
struct GraphReplay {
  PagedAttention captured;
  PagedAttention replayed;
};

// A sequence's keys or values, dequantized: [keys, heads, head_size].
std::vector<float> gather(const PagedCache& cache, Side side, const Sequence& sequence);

// Shaped as q. Throws std::invalid_argument or std::out_of_range if the sizes disagree.
std::vector<double> reference_output(const PagedAttention& call, Precision precision);

}  // namespace quantgate
