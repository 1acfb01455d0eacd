#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "commands/commands.hpp"
#include "commands/common/compare_options.hpp"
#include "commands/common/live_audit.hpp"
#include "commands/common/output.hpp"
#include "commands/common/run.hpp"
#include "core/errors.hpp"
#include "core/flag_table.hpp"
#include "core/interrupt.hpp"
#include "gate/compare/checks.hpp"
#include "gate/compare/live_candidate.hpp"
#include "gate/compare/saved_runs.hpp"
#include "runners/endpoint/configuration.hpp"
#include "suites/drift/reference_answers.hpp"
#include "suites/packs/plan.hpp"

namespace quantgate {
namespace {

std::vector<Check> checks_of(const std::vector<std::string>& ids) {
  std::vector<Check> checks;
  for (const std::string& id : ids) {
    if (const std::optional<Check> check = comparison_check(id)) {
      checks.push_back(*check);
    }
  }
  return checks;
}

// Beside the comparison's own record.
SavedRun audit_baseline(const std::string& url, Run& run) {
  const std::string path = std::filesystem::path(run.path()).replace_extension(".baseline.json");
  Invocation audit{.given = baseline_audit_options(url, run.options_with_secrets())};
  refuse_idle_bounds(run.options(), LiveAudit(url, audit.given).planned_checks());
  run.check_files({}, {{path, "the baseline's record"}});
  audit.given.set(flag::out, path);
  if (!run.record().resumed_at.empty() && std::filesystem::exists(path)) {
    audit.given.set(flag::resume, path);
  } else {
    run.set_aside_earlier({path});
    std::filesystem::remove(path + ".journal");
  }
  print_note("recording the baseline in " + path);
  if (const RunRecord record = commands::audit(audit); record.partial() && !interrupt_requested()) {
    throw RunError("the baseline was not recorded: " + why_unfinished(record));
  }
  return SavedRun::load_baseline(path);
}

RunComparison plan(const SavedRun& baseline, const std::vector<std::string>& also_available,
                   const Options& options) {
  std::vector<SavedRun> controls;
  for (const std::string& path : options[flag::control]) {
    controls.push_back(SavedRun::load(path));
  }
  RunComparison comparison = plan_comparison(baseline, controls);
  comparison.options = compare_options(options);
  comparison.baseline.target =
      with_declared(comparison.baseline.target, options[flag::declare_baseline]);
  comparison.checks = checks_to_compare(comparison.baseline, also_available, options);
  refuse_idle_bounds(options, comparison.checks);
  if (comparison.why_no_drift.empty() &&
      std::ranges::count(comparison.checks, drift_baseline_id) == 0) {
    comparison.why_no_drift = "--only leaves drift out";
  }
  return comparison;
}

RunRecord compare_saved(Run& run, const SavedRun& baseline, const SavedRun& candidate) {
  const Options& options = run.options();
  ComparedRun side = candidate.side();
  RunComparison comparison = plan(baseline, side.checks, options);
  if (side.observations.by_key == comparison.baseline.observations.by_key &&
      candidate.answers_id() == baseline.answers_id() &&
      side.started_at == comparison.baseline.started_at) {
    throw UsageError("the baseline and the candidate are one run; give two");
  }
  if (comparison.why_no_drift.empty() && candidate.answers_id() != baseline.answers_id()) {
    comparison.why_no_drift = "the candidate did not replay this baseline's tokens";
    std::erase(comparison.checks, drift_baseline_id);
    refuse_idle_bounds(options, comparison.checks);
  } else if (comparison.why_no_drift.empty() && candidate.record.command != "compare") {
    throw UsageError(
        fmt::format("{} replayed {}; give them in the other order", baseline.path, candidate.path));
  }
  comparison.checks = rows_for(comparison.checks);
  check_expected(side.target, options[flag::expect]);
  side.target = with_declared(side.target, options[flag::declare]);
  run.keep_every_check();
  return run.conclude(checks_of(comparison.checks),
                      observations_with(candidate, side, comparison, baseline), side.target,
                      side.seed);
}

// All that a live comparison knows before it asks the candidate.
Observations given_by(const SavedRun& baseline, const Options& options, Audit& audit) {
  RunComparison comparison = plan(baseline, baseline.checks_left_out(), options);
  for (const benchlocal::PackFile& pack : audit.options.packs.files) {
    if (std::ranges::count(baseline.record.checks, std::string(pack_prefix) + pack.name,
                           &CheckRow::id) == 0 &&
        options[flag::pack] != baseline.record.options[flag::pack]) {
      throw UsageError(fmt::format(
          "the baseline did not run the pack {}; record one with that --pack", pack.name));
    }
  }
  comparison.checks =
      rows_for(cheapest_first(comparison.checks, audit, comparison.baseline.target));
  Observations given = comparison.stored();
  if (comparison.why_no_drift.empty()) {
    given.by_key.merge(baseline.reference_answers().by_key);
  }
  return given;
}

RunRecord compare_live(Run& run, const std::string& url, bool server_is_ours,
                       const std::function<SavedRun()>& baseline) {
  const Options& options = run.options();
  LiveAudit live(url, run.options_with_secrets());
  live.audit.options.fills_cache |= server_is_ours;
  const RunRecord& record = run.record();
  const Observations given = record.observations.contains(candidate_key)
                                 ? record.observations
                                 : given_by(baseline(), options, live.audit);
  run.tie_to_server(url);
  const std::vector<Check> checks = checks_of(RunComparison::read(given).checks);
  LiveCandidate candidate(
      live.audit, given,
      {.name = "the candidate", .started_at = record.started_at, .seed = record.seed},
      options[flag::keep_going] || options.has(flag::expect_failures));
  const auto announce = [&](const std::vector<size_t>& pending) {
    std::vector<std::string> ids;
    ids.reserve(pending.size());
    for (const size_t index : pending) {
      ids.push_back(checks[index].id);
    }
    candidate.prepare(ids);
    live.print_estimate();
  };
  run.keep_every_check();
  return run.execute(
      {.checks = checks,
       .connect = [&] { return live.connect(); },
       .observe = [&](size_t i, Recorder& recorder) { candidate.observe(checks[i], recorder); },
       .announce = announce,
       .seconds_left = [&] { return live.audit.forecast.seconds_left(); }},
      live.shrinker());
}

}  // namespace

RunRecord commands::compare(const Invocation& typed) {
  std::vector<std::string> sides = typed.given[flag::sides];
  if (sides.size() != 2 && !(sides.empty() && typed.given.has(flag::resume))) {
    throw UsageError(
        "compare needs a baseline and a candidate; give each as a saved run or a URL, as in "
        "`quantgate compare base.json localhost:8000`");
  }
  Invocation invocation = typed;
  std::optional<SavedRun> saved_baseline;
  if (!typed.given.has(flag::resume)) {
    compare_options(typed.given);
    saved_baseline =
        names_a_run(sides[0]) ? std::optional(SavedRun::load_baseline(sides[0])) : std::nullopt;
    if (saved_baseline && names_a_run(sides[1])) {
      refuse_server_flags(typed.given);
    } else if (saved_baseline) {
      inherit_options(*saved_baseline, invocation.given);
    }
  }
  Run run("compare", invocation);
  sides = sides.empty() ? run.options()[flag::sides] : sides;
  const auto baseline = [&] {
    if (saved_baseline) {
      return *saved_baseline;
    }
    return names_a_run(sides.at(0)) ? SavedRun::load_baseline(sides[0])
                                    : audit_baseline(sides[0], run);
  };
  if (names_a_run(sides.at(1))) {
    const SavedRun candidate = SavedRun::load(sides[1]);
    return compare_saved(run, baseline(), candidate);
  }
  return compare_live(run, sides[1], typed.server_is_ours, baseline);
}

}  // namespace quantgate
