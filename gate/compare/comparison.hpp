#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/record.hpp"

// What the record of a comparison holds beside the candidate's own observations: all that its
// judges need of the other runs. The readers throw DataError.
namespace quantgate {

// The user's flags, as docs/compare.md describes them.
struct CompareOptions {
  double false_alarms = 0.01;
  double max_ratio = 1.3;
  double speed_margin = 0.25;
  std::optional<double> max_kl;
  std::optional<double> margin;
  bool must_differ = false;
  bool trusts_baseline = false;

  // The bound was given, and is no mere default, so a pass has to prove it.
  bool demands_ratio = false;
  bool demands_speed = false;
};

// How `false_alarms` is shared out. They add up to 1.
namespace alarm_share {
inline constexpr double cost = 0.35;
inline constexpr double cost_by_part = 0.1;
inline constexpr double each_of_four_signs = 0.05;
inline constexpr double packs = 0.15;
inline constexpr double needles = 0.05;
inline constexpr double loops = 0.05;
inline constexpr double speed = 0.05;
inline constexpr double acceptance = 0.05;
}  // namespace alarm_share

// A p-value, after allowing for all that was tried, that bars a pass though it shows no fault.
inline constexpr double suggestive = 0.01;

// The chance that a value right at its bound is taken to be under it.
inline constexpr double wrong_pass_chance = 0.05;

// One of the runs that are compared.
struct ComparedRun {
  std::string name;  // as the user gave it
  std::string started_at;
  int64_t seed = 0;
  Settings target;
  std::vector<std::string> checks;  // of the audit, that it has in full

  // What came of its own drift, where it replayed reference answers.
  Verdict drift_verdict = Verdict::skipped;

  Observations observations;
};

Json to_json(const ComparedRun& side);
ComparedRun side_from_json(const Json& json);

struct RunComparison {
  CompareOptions options;
  std::vector<std::string> checks;  // the ids of its rows, in order
  std::string why_no_drift;         // why the runs have none in common, if so
  ComparedRun baseline;
  std::vector<ComparedRun> controls;

  // The candidate is also held to the reference model, which needs no other run to pass it.
  bool has_a_reference() const;

  // Whoever runs the candidate adds it under `candidate_key`.
  Observations stored() const;
  static RunComparison read(const Observations& observations);
};

inline constexpr const char* reference_id = "reference/server";

inline constexpr const char* compare_prefix = "compare/";
inline constexpr const char* candidate_key = "compare/candidate";

// Under it, the row whose failure made the rest needless, or `all_of_drift`.
inline constexpr const char* stopped_key = "compare/stopped";
inline constexpr const char* all_of_drift = "drift";

// Less its observations, which are the record's.
ComparedRun read_candidate(const Observations& observations);

// Under it, why the candidate has no observations for this check.
std::string not_run_key(const std::string& id);

// Why drift cannot be compared. Empty if it can.
std::string why_outcomes_only(const RunComparison& comparison, const ComparedRun& candidate);

}  // namespace quantgate
