#pragma once

#include "probes/comparison.hpp"

// Does a result depend on anything but its own input: the run, the calls before, or the batch?
namespace quantgate {

template <class Call>
struct RepeatPlan {
  Call call;
  bool repeatable;          // as the kernel declares
  Call disturbance;         // larger, with huge values, to be left in any workspace
  std::vector<Call> alone;  // the call's rows, in order, each in a call of its own
  std::vector<std::pair<std::string, Call>> changes;  // the call with one thing changed, by name
};

// `Call` is PagedAttention, Gemm or Moe.
template <class Call>
Json::Object measure_repeats(KernelBackend& backend, const RepeatPlan<Call>& plan, size_t runs);

Judgement judge_repeats(const Cases& cases);

inline constexpr std::string_view repeat_reach =
    "Repeats: 6 runs (250 with --full), after other calls, and row by row.";

}  // namespace quantgate
