#pragma once

#include <vector>

#include "core/json.hpp"
#include "probes/common/finding.hpp"

namespace quantgate {

struct KeyRange {
  size_t first;
  size_t end;

  size_t size() const { return end - first; }
};
using KeyRanges = std::vector<KeyRange>;

// How the keys that one row sees differ from those that it should.
struct MaskDifference {
  size_t sequence;
  size_t query;
  size_t head;

  // What was asked.
  size_t queries;
  size_t keys;
  size_t window;
  size_t page_size;
  bool causal;
  bool has_draft_mask;

  // Slots seen that hold none of its keys.
  size_t past_the_end;
  size_t unused_pages;
  size_t other_sequences;

  double total_weight;  // 1, if the softmax counts just the keys seen
  bool repeats;         // some keys count more than once
  KeyRanges extra;
  KeyRanges missing;
  KeyRanges partly;  // in part, or with another weight

  bool any() const;
  bool only_hides() const;
};

Json to_json(const MaskDifference& difference);
MaskDifference mask_difference_from_json(const Json& json);

Finding diagnose(const MaskDifference& difference);

}  // namespace quantgate
