#include "gate/compare/checks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "gate/compare/audit_checks.hpp"
#include "gate/compare/paired.hpp"
#include "gate/drift/checks.hpp"
#include "suites/drift/reference_answers.hpp"

namespace quantgate {
namespace {

struct Pooled {
  const char* id;
  const char* description;
  const char* source;
  Judgement (*judge)(const Observations&);
};

const std::vector<Pooled> pooled = {
    {"paired/packs", "No more scenarios are lost than gained", "pack/*", judge_paired_packs},
    {"paired/needles", "No more codes are lost than gained", "needle/*", judge_paired_needles},
    {"paired/loops", "No more replies break down than recover", "*", judge_paired_loops}};

// The flag is recorded apart only where it is not the type.
std::optional<std::string> setting_in(const Settings& settings, const std::string& name) {
  const std::optional<std::string> value = value_of(settings, name);
  return !value && name == "kv_dtype_asked" ? value_of(settings, "kv_dtype") : value;
}

Judgement judge_settings(const Observations& observations) {
  const RunComparison comparison = RunComparison::read(observations);
  const Settings& before = comparison.baseline.target;
  const Settings now = read_candidate(observations).target;
  std::set<std::string> names;
  for (const Settings* settings : {&before, &now}) {
    for (const auto& [name, setting] : *settings) {
      names.insert(name);
    }
  }
  Json::Object differences;
  std::vector<std::string> table;
  bool shows_a_change = false;
  for (const std::string& name : names) {
    const std::optional<std::string> was = setting_in(before, name);
    const std::optional<std::string> is = setting_in(now, name);
    if (was == is || name == "url" || (was && is && agrees(*was, *is) && agrees(*is, *was))) {
      continue;
    }
    differences[name] = Json::Object{{"baseline", was}, {"candidate", is}};
    table.push_back(fmt::format("{}: {} -> {}", name, excerpt(was.value_or("unknown"), 24),
                                excerpt(is.value_or("unknown"), 24)));
    // That only one side tells a setting is no sign that it changed, unless the user said it.
    const Settings& teller = is ? now : before;
    const bool is_said = name == "sampler" || name == "thinking" ||
                         (teller.contains(name) && teller.at(name).source.empty());
    // Ollama may be asked for a type that it does not use. An `auto` may hide any type.
    const bool is_a_knob = name != "boot_warnings" && name != "kv_capacity_tokens" &&
                           (name != "kv_dtype_asked" || was == "auto" || is == "auto");
    shows_a_change = shows_a_change || (is_a_knob && ((was && is) || is_said));
  }
  Judgement judgement{.verdict = Verdict::measured,
                      .summary = table.empty()
                                     ? "no setting is seen to differ"
                                     : count_of(table.size(), "setting differs", "settings differ"),
                      .evidence = {.table = table, .details = {{"differences", differences}}}};
  if (comparison.options.must_differ && !shows_a_change) {
    judgement.verdict = Verdict::error;
    judgement.summary =
        "the two should differ, and show the same configuration, so the change may not be in "
        "force; "
        "check the launch command, give the server's log, or declare what differs";
  }
  return judgement;
}

Judgement judge_row(const std::string& id, const RunComparison& comparison,
                    const Observations& observations) {
  const std::optional<Check> check = comparison_check(id);
  return check && std::ranges::count(comparison.checks, id) > 0 ? check->judge(observations)
                                                                : Judgement{Verdict::skipped};
}

// What was asked for, and no row holds the candidate to. A row that does says the rest itself.
std::vector<std::string> left_undone(const RunComparison& comparison,
                                     const Observations& observations) {
  const CompareOptions& options = comparison.options;
  const auto row = [&](const std::string& id) { return judge_row(id, comparison, observations); };
  std::vector<std::string> undone;
  if (options.margin && row("paired/packs").verdict < Verdict::pass) {
    undone.emplace_back("--margin needs packs that both sides ran, as with --scenarios 600");
  }
  if (options.demands_speed && row("speed/single").verdict < Verdict::pass) {
    undone.emplace_back("--speed-margin needs speed/single on both sides");
  }
  // A baseline that was itself compared brings its controls along, and those ask for nothing.
  const bool has_controls =
      !comparison.controls.empty() && comparison.baseline.drift_verdict == Verdict::skipped;
  if (options.max_kl || options.demands_ratio || has_controls) {
    const Judgement cost = row(cost_id);
    if (cost.verdict == Verdict::skipped && (options.max_kl || has_controls)) {
      undone.push_back(
          fmt::format("{} needs drift to be compared", options.max_kl ? "--max-kl" : "--control"));
    } else if (options.demands_ratio && cost.verdict <= Verdict::pass &&
               !or_none(cost.evidence.used_a_control)) {
      undone.emplace_back("--max-ratio needs drift, and a --control that applies to the candidate");
    }
  }
  // Another judge, or another revision of one, may no longer see that failure.
  if (observations.contains(stopped_key)) {
    const std::string id = observations.at(stopped_key).text();
    const Verdict verdict = id == all_of_drift ? worst_of_drift(observations) : row(id).verdict;
    if (verdict != Verdict::fail) {
      undone.push_back(
          fmt::format("it stopped for {}, which no longer fails, so run it again", id));
    }
  }
  return undone;
}

Judgement judge_basis(const Observations& observations) {
  const RunComparison comparison = RunComparison::read(observations);
  const ComparedRun& baseline = comparison.baseline;
  const std::string why = why_outcomes_only(comparison, read_candidate(observations));
  const std::string against = fmt::format("{}, of {}", baseline.name, baseline.started_at);
  Judgement judgement{
      .verdict = Verdict::measured,
      .summary = "replayed the tokens of " + against,
      .evidence = {.details = {{"baseline", baseline.name}, {"outcomes_only", !why.empty()}}}};
  if (why.empty()) {
    judgement.evidence.details["anchor"] = drift::answers_id(observations);
  } else if (comparison.has_a_reference()) {
    judgement.summary =
        fmt::format("compared with {} on outcomes, and held to the reference: {}", against, why);
  } else if (judge_paired_packs(observations).verdict == Verdict::pass) {
    judgement.verdict = Verdict::pass;
    judgement.summary = fmt::format("compared with {}, on outcomes only: {}", against, why);
    judgement.reach =
        "Drift was not compared, so a fault that costs less than the margin is unseen.";
  } else {
    judgement.verdict = Verdict::inconclusive;
    judgement.summary = fmt::format(
        "compared on outcomes only, which here can veto but prove no margin: {}. For a pass, give "
        "--reference MODEL, let the candidate replay a baseline's drift, or run both with "
        "--scenarios 600",
        why);
  }
  if (const std::vector<std::string> undone = left_undone(comparison, observations);
      !undone.empty()) {
    judgement.verdict = Verdict::inconclusive;
    judgement.summary = fmt::format("not all that was asked for is done: {} ({})",
                                    join(undone, "; and "), judgement.summary);
  }
  return judgement;
}

bool any_matches(const std::vector<std::string>& globs, const std::string& id) {
  return std::ranges::any_of(globs, [&](const std::string& glob) { return matches(glob, id); });
}

}  // namespace

std::vector<Check> comparing_checks() {
  std::vector<Check> checks = drift_checks();
  checks.insert(checks.begin(), {.id = settings_id,
                                 .description = "Every setting that is seen to differ",
                                 .judge = judge_settings});
  for (const Pooled& one : pooled) {
    checks.push_back(
        {.id = one.id, .description = one.description, .judge_revision = 2, .judge = one.judge});
  }
  checks.push_back({.id = basis_id,
                    .description = "There is evidence enough for a pass",
                    .judge_revision = 2,
                    .judge = judge_basis});
  return checks;
}

std::optional<Check> comparison_check(const std::string& id) {
  static const std::vector<Check> comparing = comparing_checks();
  if (const Check* check = find_check(comparing, id)) {
    return *check;
  }
  const std::optional<Check> own = audit_check(id);
  return own ? std::optional(paired_check(*own)) : std::nullopt;
}

std::vector<std::string> audit_globs(const std::vector<std::string>& globs) {
  std::vector<std::string> sources;
  for (const std::string& glob : globs) {
    const auto one = std::ranges::find_if(pooled, [&](const Pooled& p) { return glob == p.id; });
    if (glob.starts_with("drift/")) {
      sources.emplace_back(drift_baseline_id);
    } else if (one != pooled.end()) {
      sources.emplace_back(one->source);
    } else {
      sources.push_back(glob.starts_with("paired/") || glob.starts_with(compare_prefix) ? "*"
                                                                                        : glob);
    }
  }
  return sources;
}

std::vector<std::string> select_checks(const ComparedRun& baseline,
                                       const std::vector<std::string>& globs) {
  const std::vector<std::string> sources = audit_globs(globs);
  for (size_t i = 0; i < globs.size(); ++i) {
    if (std::ranges::none_of(baseline.checks,
                             [&](const std::string& id) { return matches(sources[i], id); })) {
      throw UsageError(fmt::format("--only '{}' matches no check that {} has; record one that does",
                                   globs[i], baseline.name));
    }
  }
  std::vector<std::string> selected = baseline.checks;
  std::erase_if(selected,
                [&](const std::string& id) { return !globs.empty() && !any_matches(sources, id); });
  return selected;
}

std::vector<std::string> rows_for(const std::vector<std::string>& selected) {
  std::vector<std::string> rows = {settings_id};
  for (const std::string& id : selected) {
    if (id != drift_baseline_id) {
      rows.push_back(id);
      continue;
    }
    for (const Check& check : drift_checks()) {
      rows.push_back(check.id);
    }
  }
  for (const Pooled& one : pooled) {
    if (std::ranges::any_of(selected, [&](const std::string& id) {
          return id != drift_baseline_id && matches(one.source, id);
        })) {
      rows.emplace_back(one.id);
    }
  }
  rows.emplace_back(basis_id);
  return rows;
}

}  // namespace quantgate
