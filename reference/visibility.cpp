#include "reference/visibility.hpp"

#include <stdexcept>

namespace quantgate {
namespace {

DraftMask blank(size_t queries) {
  DraftMask mask{queries};
  mask.words.resize(queries * mask.words_per_row());
  return mask;
}

void show(DraftMask& mask, size_t query, size_t draft) {
  mask.words[query * mask.words_per_row() + draft / 16] |= static_cast<uint16_t>(1U << draft % 16);
}

}  // namespace

DraftMask DraftMask::tree(const std::vector<size_t>& parents) {
  DraftMask mask = blank(parents.size());
  for (size_t query = 0; query < parents.size(); ++query) {
    if (parents[query] > query) {
      throw std::invalid_argument("a draft token must follow its parent");
    }
    show(mask, query, query);
    for (size_t token = query; parents[token] != token; token = parents[token]) {
      show(mask, query, parents[token]);
    }
  }
  return mask;
}

DraftMask DraftMask::causal(size_t queries) {
  std::vector<size_t> parents(queries);
  for (size_t query = 1; query < queries; ++query) {
    parents[query] = query - 1;
  }
  return tree(parents);
}

DraftMask DraftMask::full(size_t queries) {
  DraftMask mask = blank(queries);
  for (size_t i = 0; i < queries * queries; ++i) {
    show(mask, i / queries, i % queries);
  }
  return mask;
}

void Visibility::validate() const {
  if (queries > keys) {
    throw std::invalid_argument("a sequence's keys must include its queries' own");
  }
  if ((draft.queries != 0 && draft.queries != queries) ||
      draft.words.size() != draft.queries * draft.words_per_row()) {
    throw std::invalid_argument("a draft mask needs one row for each query");
  }
}

}  // namespace quantgate
