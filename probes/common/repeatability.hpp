#pragma once

#include "probes/common/comparison.hpp"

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

// `Call` is PagedAttention, Gemm or Moe. Every result is held to the reference as well as to the
// first. A part of the plan that the kernel refuses is noted, and costs none of the others.
template <class Call>
Json::Object measure_repeats(Trials& trials, const RepeatPlan<Call>& plan);

Judgement judge_repeats(const Cases& cases);

// `kernel` is "Attention" or the like.
std::string repeat_reach(std::string_view kernel);

}  // namespace quantgate
