#pragma once

#include <string>
#include <vector>

#include "core/observations.hpp"

// Finds the prompts that both sides of a comparison were asked. These throw DataError.
namespace quantgate {

// One prompt, with the share of its repeats that each side passed.
struct Pair {
  std::string check;
  std::string name;
  double baseline = 0;
  double candidate = 0;
};

struct Pairing {
  std::vector<Pair> pairs;  // in the order of asking
  size_t unbroken = 0;      // so many of them came before any that the candidate lacks
  bool has_gaps = false;

  // The prompts that have no pair.
  size_t unanswered = 0;  // the candidate owes a result
  size_t left_out = 0;    // one side was not asked, or had no room

  std::string refusal;  // why the two cannot be paired
  std::vector<std::string> warnings;
};

// Both sides are graded here, by one revision of each grader.
Pairing pair_packs(const Observations& observations);

Pairing pair_needles(const Observations& observations);

// A reply passes unless it loops or breaks down.
Pairing pair_endings(const Observations& observations);

}  // namespace quantgate
