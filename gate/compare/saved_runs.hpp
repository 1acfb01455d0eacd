#pragma once

#include <string>
#include <vector>

#include "gate/compare/comparison.hpp"

// Saved runs, as the sides of a new comparison. These throw UsageError.
namespace quantgate {

struct SavedRun {
  std::string path;
  RunRecord record;

  // It must be an audit, a comparison or an import.
  static SavedRun load(const std::string& path);

  // As load(), and it must be finished: the candidate gets only the checks that it has.
  static SavedRun load_baseline(const std::string& path);

  // With its own observations: none of reference answers, or of runs that it was compared with.
  ComparedRun side() const;

  // Of the audit's checks, those that a comparison did not run since it had failed already.
  std::vector<std::string> checks_left_out() const;

  std::string answers_id() const;
  Observations reference_answers() const;
};

// With no checks yet. The controls that the baseline was judged by come after those given.
RunComparison plan_comparison(const SavedRun& baseline, const std::vector<SavedRun>& controls);

// All the observations of a comparison with a candidate that has run already.
Observations observations_with(const SavedRun& candidate, const ComparedRun& side,
                               const RunComparison& comparison, const SavedRun& baseline);

}  // namespace quantgate
