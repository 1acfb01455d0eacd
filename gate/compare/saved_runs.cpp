#include "gate/compare/saved_runs.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "gate/compare/audit_checks.hpp"
#include "gate/compare/checks.hpp"
#include "gate/drift/checks.hpp"
#include "gate/migration.hpp"
#include "suites/drift/reference_answers.hpp"

namespace quantgate {
namespace {

// Its own, or one that it replayed.
bool has_whole_drift(const SavedRun& run) {
  if (run.record.command == "compare") {
    return !run.record.observations.under(drift::replay_prefix).empty();
  }
  return !run.answers_id().empty() &&
         std::ranges::any_of(run.record.checks, [](const CheckRow& row) {
           return row.id == drift_baseline_id && row.observed_in_full;
         });
}

UsageError unfinished(const SavedRun& run) {
  return UsageError{fmt::format("{} is unfinished; finish it with `quantgate {} --resume {}`",
                                run.path, run.record.command, shell_quote(run.path))};
}

ComparedRun as_control(const SavedRun& control, const SavedRun& baseline) {
  if (baseline.answers_id().empty() || control.answers_id() != baseline.answers_id()) {
    throw UsageError(fmt::format(
        "the control {} did not replay the tokens of {}; serve it again, and record it with "
        "`quantgate compare {} URL --out {}`",
        control.path, baseline.path, shell_quote(baseline.path), shell_quote(control.path)));
  }
  ComparedRun side = control.side();
  side.checks.clear();
  side.observations = {control.record.observations.under(drift::replay_prefix)};
  return side;
}

}  // namespace

SavedRun SavedRun::load(const std::string& path) {
  SavedRun run{path, open_record(path)};
  const std::string& command = run.record.command;
  if (command != "audit" && command != "compare" && command != "import") {
    throw UsageError(fmt::format("{} is a run of `{}`; give one of audit, compare or import", path,
                                 excerpt(command, 40)));
  }
  if (run.record.partial() && run.record.verdict() != Verdict::fail) {
    throw unfinished(run);
  }
  return run;
}

SavedRun SavedRun::load_baseline(const std::string& path) {
  SavedRun run = load(path);
  if (run.record.partial()) {
    throw unfinished(run);
  }
  return run;
}

std::vector<std::string> SavedRun::checks_left_out() const {
  std::vector<std::string> ids;
  for (const CheckRow& row : record.checks) {
    if (record.observations.contains(not_run_key(row.id))) {
      ids.push_back(row.id);
    }
  }
  return ids;
}

std::string SavedRun::answers_id() const {
  return drift::answers_id(record.observations);
}

Observations SavedRun::reference_answers() const {
  return {record.observations.under(drift::answers_prefix)};
}

ComparedRun SavedRun::side() const {
  ComparedRun side{.name = path,
                   .started_at = record.started_at,
                   .seed = record.seed,
                   .target = record.target,
                   .observations = record.observations};
  std::erase_if(side.observations.by_key, [](const auto& entry) {
    return entry.first.starts_with(compare_prefix) ||
           entry.first.starts_with(drift::answers_prefix);
  });
  for (const CheckRow& row : record.checks) {
    const bool is_whole = row.observed_in_full || row.judgement.verdict == Verdict::fail;
    if (is_whole && audit_check(row.id) && !record.observations.contains(not_run_key(row.id))) {
      side.checks.push_back(row.id);
    }
  }
  if (has_whole_drift(*this)) {
    side.checks.emplace_back(quantgate::drift_baseline_id);
  }
  if (record.command == "compare") {
    // A comparison of saved runs began later than its candidate ran.
    side.started_at = record.observations.contains(candidate_key)
                          ? record.observations.at(candidate_key)["started_at"].text_or("")
                          : side.started_at;
    side.drift_verdict = worst_of_drift(record.observations);
  }
  return side;
}

RunComparison plan_comparison(const SavedRun& baseline, const std::vector<SavedRun>& controls) {
  RunComparison comparison{.baseline = baseline.side()};
  if (comparison.baseline.checks.empty()) {
    throw UsageError(fmt::format("{} holds nothing to compare with: {}; record it again",
                                 baseline.path, baseline.record.summary()));
  }
  if (!has_whole_drift(baseline)) {
    comparison.why_no_drift = "the baseline has no drift";
  }
  for (const SavedRun& control : controls) {
    comparison.controls.push_back(as_control(control, baseline));
  }
  if (baseline.record.command == "compare") {
    try {
      std::ranges::move(RunComparison::read(baseline.record.observations).controls,
                        std::back_inserter(comparison.controls));
    } catch (const DataError& error) {
      throw UsageError(
          fmt::format("cannot use {}: {}; record it again", baseline.path, error.what()));
    }
  }
  return comparison;
}

Observations observations_with(const SavedRun& candidate, const ComparedRun& side,
                               const RunComparison& comparison, const SavedRun& baseline) {
  Observations all = comparison.stored();
  all.by_key.merge(Json::Object(side.observations.by_key));
  if (comparison.why_no_drift.empty()) {
    all.by_key.merge(baseline.reference_answers().by_key);
  } else {
    std::erase_if(all.by_key,
                  [](const auto& entry) { return entry.first.starts_with(drift::replay_prefix); });
  }
  ComparedRun header = side;
  header.observations = {};
  all.by_key[candidate_key] = to_json(header);
  for (const std::string& id : comparison.checks) {
    if (audit_check(id) && std::ranges::count(side.checks, id) == 0) {
      all.by_key[not_run_key(id)] =
          Json::Object{{"reason", candidate.path + " does not have it"}, {"is_needless", false}};
    }
  }
  return all;
}

}  // namespace quantgate
