#pragma once

#include <vector>

#include "reference/attention.hpp"
#include "runners/kernels/backend.hpp"

// Which keys does each query really see? With Q = 0 its output is the mean of their values, so the
// values say where their keys are.
//
// A sequence is cut into segments: single keys around every edge of the mask, and long runs
// between. Each has two channels. One marks up to 64 of its keys with a 1. The other repeats -1 six
// times and then 6, which sums to nearly nothing; so one lost key among 100,000 shows through BF16,
// and so does any number that is not a multiple of 7. A segment that is partly seen is cut finer,
// and read again.
namespace quantgate {

enum class Sight { none, all, partly };

struct RecoveredRow {
  std::vector<Sight> segments;
  double total_weight;  // of the keys that it should see, if each has the weight of those it does

  // Keys' worth of weight that went elsewhere.
  double past_the_end;
  double unused_pages;
  double other_sequences;

  bool repeats = false;  // some keys count more than once
};

struct RecoveredMask {
  std::vector<size_t> cuts;        // segment i is the keys from cuts[i] to cuts[i + 1]
  std::vector<RecoveredRow> rows;  // by query, then head

  Sight seen(size_t row, size_t key) const;
};

// One for each sequence. `call` has up to four, one KV head, and all zeros for q and the cache.
std::vector<RecoveredMask> recover_masks(KernelBackend& backend, PagedAttention call);

}  // namespace quantgate
