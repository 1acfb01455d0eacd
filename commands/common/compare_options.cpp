#include "commands/common/compare_options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "core/errors.hpp"
#include "core/requested_checks.hpp"
#include "core/user_files.hpp"
#include "gate/compare/checks.hpp"
#include "suites/packs/plan.hpp"

namespace quantgate {
namespace {

using Ids = std::vector<std::string>;

std::optional<double> number_between(const Options& options, const std::string& name, double least,
                                     double most, double example) {
  const std::optional<double> value = options.number(name);
  if (value && !(*value > least && *value < most)) {
    throw UsageError(fmt::format("--{} is {}; give a number above {} and under {}, such as {}",
                                 name, *value, least, most, example));
  }
  return value;
}

// Its check judges the candidate with no baseline.
bool stands_alone(const Flag& flag) {
  return flag.is_for_a_server() && flag.is(Flag::demands) &&
         !flag.checks.front().starts_with(pack_prefix);
}

void refuse_other_prompts(const Flag& flag, const Options& options, const Options& theirs) {
  const std::string name = flag.key();
  const bool is_the_default =
      name == "profile" && options.text(name) == "quick" && !theirs.has(name);
  if (options.has(name) && options.all(name) != theirs.all(name) && !is_the_default) {
    throw UsageError(
        fmt::format("{0} would give other prompts than the baseline's, whose {0} was {1}; leave it "
                    "out, or record a baseline with it",
                    flag.name, theirs.text(name).value_or("not given")));
  }
}

}  // namespace

Terms terms_in(const Options& options) {
  const Terms usual;
  return {number_between(options, "false-alarms", 1e-9, 0.5, 0.01).value_or(usual.false_alarms),
          number_between(options, "max-ratio", 1, 100, 1.3).value_or(usual.max_ratio),
          number_between(options, "speed-margin", 0, 1, 0.25).value_or(usual.speed_margin),
          number_between(options, "max-kl", 0, 10, 0.05),
          number_between(options, "margin", 0, 0.5, 0.02),
          options.has("must-differ"),
          options.has("trust-baseline"),
          options.has("max-ratio"),
          options.has("speed-margin")};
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
  Options theirs = baseline.record.options;
  theirs.values["seed"] = {std::to_string(baseline.record.seed)};
  Options taken;
  for (const Flag& flag : flags_of("compare")) {
    if (flag.is(Flag::fixed)) {
      refuse_other_prompts(flag, options, theirs);
    }
    if (flag.is(Flag::fixed | Flag::inherited) && theirs.has(flag.key()) &&
        !options.has(flag.key())) {
      taken.values[flag.key()] = theirs.all(flag.key());
    }
  }
  // What the baseline was asked does not undo this run's --only.
  const Ids ids = checks_to_compare(baseline.side(), baseline.checks_left_out(), options);
  for (const Flag& flag : idle_flags("compare", taken, ids)) {
    if (options.has("only") || !stands_alone(flag)) {
      taken.values.erase(flag.key());
    }
  }
  const std::string changed =
      first_change(baseline.record.made_from, digests_of_inputs("compare", taken));
  if (!changed.empty()) {
    throw UsageError(fmt::format(
        "{} has changed since {} was recorded with it; restore it, or record the baseline again",
        changed, baseline.path));
  }
  options.values.merge(taken.values);
  // The audit takes --repeat and --concurrency 1 only where it is told that packs run alone.
  if (theirs.has("only") && baseline.record.command == "audit") {
    options.values.try_emplace("only", theirs.all("only"));
  }
}

Ids checks_to_compare(const ComparedRun& baseline, const Ids& also_available,
                      const Options& options) {
  ComparedRun both{.name = baseline.name, .checks = baseline.checks};
  const auto add = [&](const std::string& id) {
    if (id != anchor_id && std::ranges::count(both.checks, id) == 0) {
      both.checks.push_back(id);
    }
  };
  std::ranges::for_each(also_available, add);
  for (const Flag& flag : flags_of("compare")) {
    if (stands_alone(flag) && options.has(flag.key())) {
      add(flag.checks.front());
    }
  }
  Ids ids = select_checks(both, options.all("only"));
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
    if (flag.is_for_a_server() && options.has(flag.key())) {
      throw UsageError(fmt::format(
          "{} is for a server, and both sides are saved runs; leave it out", flag.name));
    }
  }
}

Options baseline_audit_options(const std::string& url, const Options& options) {
  Options audit{{{"url", {url}}}};
  for (const Flag& flag : flags_of("compare")) {
    if (flag.is_for_a_server() && options.has(flag.key()) && flag.name != "--server-log") {
      audit.values[flag.key()] = options.all(flag.key());
    }
  }
  if (options.has("only")) {
    audit.values["only"] = audit_globs(options.all("only"));
  }
  if (options.has("declare-baseline")) {
    audit.values["declare"] = options.all("declare-baseline");
  }
  return audit;
}

}  // namespace quantgate
