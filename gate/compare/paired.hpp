#pragma once

#include <string>
#include <vector>

#include "gate/compare/comparison.hpp"
#include "gate/compare/pairing.hpp"

// What passed and what did not, prompt by prompt, on both sides. These throw DataError.
namespace quantgate {

// It fails where the candidate is shown to be worse, and not shown to be within `margin`. `level`
// is the chance that it may take of a false alarm.
Judgement judge_pairs(const Pairing& pairing, double margin, double level);

Judgement judge_paired_packs(const Observations& observations);
Judgement judge_paired_needles(const Observations& observations);
Judgement judge_paired_loops(const Observations& observations);

// Whether the scenarios so far settle that the candidate is worse, whatever the rest bring.
bool packs_are_settled(const Observations& observations);

}  // namespace quantgate
