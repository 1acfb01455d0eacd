#include "commands/common/compare_options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "core/errors.hpp"
#include "core/flag_table.hpp"
#include "core/requested_checks.hpp"
#include "core/user_files.hpp"
#include "gate/compare/checks.hpp"
#include "suites/packs/plan.hpp"

namespace quantgate {
namespace {

using Ids = std::vector<std::string>;

std::optional<double> number_between(const Options& options, const flag::Number& flag, double least,
                                     double most, double example) {
  const std::optional<double> value = options[flag];
  if (value && !(*value > least && *value < most)) {
    throw UsageError(fmt::format("{} is {}; give a number above {} and under {}, such as {}",
                                 flag.name, *value, least, most, example));
  }
  return value;
}

// Its check judges the candidate with no baseline.
bool stands_alone(const Flag& flag) {
  return flag.is_for_a_server() && flag.is(Flag::demands) &&
         !flag.checks.front().starts_with(pack_prefix);
}

void refuse_other_prompts(const Flag& flag, const Options& options, const Options& theirs) {
  if (options.has(flag) && !asks_the_same(flag, options, theirs)) {
    throw UsageError(
        fmt::format("{0} would give other prompts than the baseline's, whose {0} was {1}; leave it "
                    "out, or record a baseline with it",
                    flag.name, theirs.last(flag).value_or("not given")));
  }
}

}  // namespace

CompareOptions compare_options(const Options& options) {
  const CompareOptions usual;
  return {number_between(options, flag::false_alarms, 1e-9, 0.5, 0.01).value_or(usual.false_alarms),
          number_between(options, flag::max_ratio, 1, 100, 1.3).value_or(usual.max_ratio),
          number_between(options, flag::speed_margin, 0, 1, 0.25).value_or(usual.speed_margin),
          number_between(options, flag::max_kl, 0, 10, 0.05),
          number_between(options, flag::margin, 0, 0.5, 0.02),
          options[flag::must_differ],
          options[flag::trust_baseline],
          options.has(flag::max_ratio),
          options.has(flag::speed_margin)};
}

bool asks_the_same(const Flag& flag, const Options& options, const Options& stored) {
  const bool is_the_default =
      flag.name == flag::profile.name && options[flag::profile] == "quick" && !stored.has(flag);
  return is_the_default || options.all(flag) == stored.all(flag);
}

Options options_of(const SavedRun& run) {
  Options options = run.record.options;
  options.set(flag::seed, std::to_string(run.record.seed));
  return options;
}

bool names_a_run(const std::string& side) {
  std::error_code unreadable;
  const bool has_scheme = side.find("://") != std::string::npos;
  const bool looks_like_a_path =
      side.ends_with(".json") || side.starts_with('/') || side.starts_with('.');
  return !has_scheme && (looks_like_a_path || std::filesystem::exists(side, unreadable));
}

void inherit_options(const SavedRun& baseline, Options& options) {
  if (baseline.record.command == "import") {
    return;
  }
  const Options theirs = options_of(baseline);
  Options taken;
  for (const Flag& flag : flags_of("compare")) {
    if (flag.is(Flag::fixed)) {
      refuse_other_prompts(flag, options, theirs);
    }
    if (flag.is(Flag::fixed | Flag::inherited) && theirs.has(flag) && !options.has(flag)) {
      taken.set_all(flag, theirs.all(flag));
    }
  }
  // What the baseline was asked does not undo this run's --only.
  const Ids ids = checks_to_compare(baseline.side(), baseline.checks_left_out(), options);
  for (const Flag& flag : idle_flags("compare", taken, ids)) {
    if (options.has(flag::only) || !stands_alone(flag)) {
      taken.erase(flag);
    }
  }
  const std::string changed =
      first_change(baseline.record.made_from, digests_of_inputs("compare", taken));
  if (!changed.empty()) {
    throw UsageError(fmt::format(
        "{} has changed since {} was recorded with it; restore it, or record the baseline again",
        changed, baseline.path));
  }
  if (theirs[flag::server_log] == flag::log_to_be_found) {
    taken.set(flag::server_log, flag::log_to_be_found);
  }
  options.values.merge(taken.values);
  // The audit takes --repeat and --concurrency 1 only where it is told that packs run alone.
  if (theirs.has(flag::only) && baseline.record.command == "audit" && !options.has(flag::only)) {
    options.set_all(flag::only, theirs[flag::only]);
  }
}

Ids checks_to_compare(const ComparedRun& baseline, const Ids& also_available,
                      const Options& options) {
  ComparedRun both{.name = baseline.name, .checks = baseline.checks};
  const auto add = [&](const std::string& id) {
    if (id != drift_baseline_id && std::ranges::count(both.checks, id) == 0) {
      both.checks.push_back(id);
    }
  };
  std::ranges::for_each(also_available, add);
  for (const Flag& flag : flags_of("compare")) {
    if (flag.name == flag::reference.name && options.has(flag)) {
      add(reference_id);
      add("reference/checkpoint");
    } else if (stands_alone(flag) && options.has(flag)) {
      add(flag.checks.front());
    }
  }
  Ids ids = select_checks(both, options[flag::only]);
  for (const Flag& flag : flags_of("compare")) {
    if (std::ranges::count(idle_flags("compare", options, ids), flag.name, &Flag::name) > 0) {
      std::ranges::copy_if(both.checks, std::back_inserter(ids),
                           [&](const std::string& id) { return matches(flag.checks.front(), id); });
    }
  }
  return ids;
}

void refuse_idle_bounds(const Options& options, const Ids& check_ids) {
  for (const Flag& flag : idle_flags("compare", options, check_ids)) {
    const std::string& wanted = flag.checks.front();
    if (!flag.is(Flag::demands) || stands_alone(flag)) {
      continue;
    }
    if (wanted.starts_with(pack_prefix)) {
      throw UsageError(fmt::format(
          "{} needs packs, and the baseline has none; run it with --scenarios N or --pack FILE",
          flag.name));
    }
    throw UsageError(
        fmt::format("{} needs {}, which the two runs do not share; run that check on both, or "
                    "leave the bound out",
                    flag.name, wanted));
  }
}

void refuse_server_flags(const Options& options) {
  for (const Flag& flag : flags_of("compare")) {
    if (flag.is_for_a_server() && options.has(flag)) {
      throw UsageError(fmt::format(
          "{} is for a server, and both sides are saved runs; leave it out", flag.name));
    }
  }
}

Options baseline_audit_options(const std::string& url, const Options& options) {
  Options audit;
  audit.set(flag::url, url);
  for (const Flag& flag : flags_of("compare")) {
    if (flag.is_for_a_server() && options.has(flag) && flag.name != flag::server_log.name &&
        !flag.acts_on(reference_id)) {
      audit.set_all(flag, options.all(flag));
    }
  }
  if (options.has(flag::only)) {
    audit.set_all(flag::only, audit_globs(options[flag::only]));
  }
  if (options.has(flag::declare_baseline)) {
    audit.set_all(flag::declare, options.all(flag::declare_baseline));
  }
  return audit;
}

}  // namespace quantgate
