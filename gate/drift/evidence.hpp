#pragma once

#include <string>
#include <vector>

#include "gate/compare/comparison.hpp"
#include "suites/drift/kv_format.hpp"
#include "suites/drift/reading.hpp"

namespace quantgate::drift {

// A server that was teacher-forced on the reference answers.
struct ReplayedRun {
  std::string name;
  KvFormat format;
  Readings readings;

  // What came of its own comparison.
  Verdict verdict = Verdict::skipped;

  int64_t broken_lists = 0;  // those of an unfinished round included

  const Reading* find(const Reading& other) const;
};

ReplayedRun replayed_run_of(const ComparedRun& side, Readings readings);

// All that drift is judged from.
struct DriftEvidence {
  CompareOptions options;
  std::string baseline_name;
  Settings reference_target;
  Settings candidate_target;
  ReplayedRun reference;
  ReplayedRun candidate;  // its whole rounds only
  std::vector<ReplayedRun> controls;
  std::optional<ReplayedRun> baseline;  // where that is not the reference
  size_t rounds_planned = 1;
  size_t rounds_done = 0;

  bool is_complete() const { return rounds_done == rounds_planned; }

  // Where the candidate or the reference did not give what it was asked for. Any bars a pass.
  std::vector<std::string> gaps() const;

  // The run may stop after any round, so each look has its part of a test's false alarms.
  double level(double share) const {
    return share * options.false_alarms / static_cast<double>(rounds_planned);
  }

  // The reference's decode equals its prefill. Any real change rounds otherwise, and by how much
  // such a server cannot tell.
  bool shows_no_noise() const;

  bool differs_in(const std::vector<std::string>& settings) const;

  bool knows_both_formats() const { return reference.format.name && candidate.format.name; }

  // With neither format known, that the same flag met the same model, or that another knob has
  // changed, is taken to mean that it has not. That earns the tightest bound.
  bool has_same_format() const;
};

// `reference_answers` must outlive it. Throws DataError.
DriftEvidence gather(const ReferenceAnswers& reference_answers, const Observations& observations,
                     const RunComparison& comparison);

// What noise alone costs at each of `readings`, by the rereads of `noisy`. With `with_its_error`
// the terms have the same sum, and also vary as much as that sum is uncertain.
std::vector<double> noise_at(const Readings& readings, const ReplayedRun& noisy,
                             bool with_its_error);

std::vector<double> costs_of(const Readings& readings);

// "1.06 (90% interval 0.95 to 1.18)"
std::string with_interval(const Ratio& ratio);

}  // namespace quantgate::drift
