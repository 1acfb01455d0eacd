#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace quantgate {

// Which of a speculative step's draft tokens each of them may see, packed as XQA takes it:
// uint16 [queries, 2 * ceil(queries / 32)], bit b % 16 of word b / 16 for draft token b.
struct DraftMask {
  size_t queries = 0;  // 0: there is no mask
  std::vector<uint16_t> words;

  // Each token sees itself and its ancestors. A root is its own parent; others follow theirs.
  static DraftMask tree(const std::vector<size_t>& parents);
  static DraftMask causal(size_t queries);
  static DraftMask full(size_t queries);

  size_t words_per_row() const { return 2 * ((queries + 31) / 32); }
  bool sees(size_t query, size_t draft) const {
    return (words[query * words_per_row() + draft / 16] >> draft % 16 & 1) != 0;
  }
};

// Which keys each query of one sequence sees. The queries are the last tokens of the sequence.
struct Visibility {
  size_t queries;
  size_t keys;
  bool causal = true;
  size_t window = 0;  // keys kept, the query's own included; 0 is all
  DraftMask draft;    // if given, it takes the place of `causal`

  size_t position(size_t query) const { return keys - queries + query; }

  // Every visible key is in [first, end). Both grow with the query.
  size_t first(size_t query) const {
    return window == 0 || position(query) < window ? 0 : position(query) + 1 - window;
  }
  size_t end(size_t query) const {
    return causal && draft.queries == 0 ? position(query) + 1 : keys;
  }

  bool sees(size_t query, size_t key) const {
    return key >= first(query) && key < end(query) &&
           (draft.queries == 0 || key < position(0) || draft.sees(query, key - position(0)));
  }

  // Throws std::invalid_argument if the sizes disagree.
  void validate() const;
};

}  // namespace quantgate
