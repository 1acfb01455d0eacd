#include "cli/compare_options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "cli/audit_options.hpp"
#include "core/errors.hpp"
#include "gate/compare_checks.hpp"

namespace quantgate {
namespace {

// With another value of one of the first, the two would share no prompts.
constexpr std::array fixed_by_baseline = {"seed",         "profile",      "context",
                                          "drift-tokens", "drift-rounds", "needle-tokens"};
constexpr std::array inherited = {"scenarios",    "repeat",      "pack",       "sandbox-url",
                                  "request",      "soak",        "sampler",    "thinking",
                                  "max-tokens",   "concurrency", "extra-body", "client-max-tokens",
                                  "max-loop-rate"};

std::optional<double> number_between(const Options& options, const std::string& name, double least,
                                     double most, double example) {
  const std::optional<double> value = options.number(name);
  if (value && !(*value > least && *value < most)) {
    throw UsageError(fmt::format("--{} is {}; give a number above {} and under {}, such as {}",
                                 name, *value, least, most, example));
  }
  return value;
}

std::vector<std::string> server_flag_names() {
  std::vector<std::string> names;
  for (const Flag& flag : audit_flags()) {
    if (flag.name.starts_with("--") && flag.name != "--expect") {
      names.push_back(flag.name.substr(2));
    }
  }
  names.emplace_back("seed");
  return names;
}

}  // namespace

std::vector<Flag> compare_flags() {
  using Takes = Flag::Takes;
  std::vector<Flag> flags = {
      {"files", "BASELINE CANDIDATE", "Each a saved run or a URL", Takes::repeated_value},
      {"--control", "FILE",
       "A comparison with the same baseline, of a finer or a trusted cache; repeatable",
       Takes::repeated_value},
      {"--max-ratio", "RATIO", "The most drift, over what a control predicts (default 1.3)"},
      {"--max-kl", "NATS", "The most drift outright, in place of any prediction"},
      {"--margin", "SHARE", "Prove that the packs lose less than this, as in 0.02"},
      {"--speed-margin", "SHARE", "The most speed that may be lost (default 0.25)"},
      {"--false-alarms", "RATE", "Shared by all the comparison's tests (default 0.01)"},
      {"--declare-baseline", "KEY=VALUE", "As --declare, of the baseline; repeatable",
       Takes::repeated_value},
      {"--trust-baseline", "", "Allow a pass though the baseline shows signs of a fault",
       Takes::nothing},
      {"--must-differ", "", "Exit 4 if the two show the same configuration", Takes::nothing},
      {"--keep-going", "", "Run everything, even after a failure", Takes::nothing}};
  std::ranges::copy_if(audit_flags(), std::back_inserter(flags),
                       [](const Flag& flag) { return flag.name != "url"; });
  return flags;
}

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

void hide_urls(Invocation& invocation) {
  if (!invocation.given.has("files")) {
    return;
  }
  for (std::string& side : invocation.given.values["files"]) {
    const std::string safe = names_a_run(side) ? side : ServerUrl(side).shown();
    std::ranges::replace(invocation.arguments, side, safe);
    side = safe;
  }
}

void inherit_options(const RunRecord& baseline, Options& options) {
  if (baseline.command == "import") {
    return;
  }
  Options theirs = baseline.options;
  theirs.values["seed"] = {std::to_string(baseline.seed)};
  for (const std::string name : fixed_by_baseline) {
    const bool is_the_default =
        name == "profile" && options.text(name) == "quick" && !theirs.has(name);
    if (options.has(name) && options.all(name) != theirs.all(name) && !is_the_default) {
      throw UsageError(
          fmt::format("--{0} would give other prompts than the baseline's, whose --{0} was {1}; "
                      "leave it out, or "
                      "record a baseline with it",
                      name, theirs.text(name).value_or("not given")));
    }
    if (theirs.has(name)) {
      options.values[name] = theirs.all(name);
    }
  }
  const bool has_packs = std::ranges::any_of(
      baseline.checks, [](const CheckRow& row) { return row.id.starts_with("pack/"); });
  if (!has_packs && (options.has("scenarios") || options.has("pack"))) {
    throw UsageError("the baseline ran no packs; record one with --scenarios or --pack");
  }
  for (const char* name : inherited) {
    if (theirs.has(name)) {
      options.values.try_emplace(name, theirs.all(name));
    }
  }
  // The audit takes --repeat and --concurrency 1 only where it is told that packs run alone.
  if (theirs.has("only") && baseline.command == "audit") {
    options.values.try_emplace("only", theirs.all("only"));
  }
}

void refuse_server_flags(const Options& options) {
  for (const std::string& name : server_flag_names()) {
    if (options.has(name)) {
      throw UsageError(
          fmt::format("--{} is for a server, and both sides are saved runs; leave it out", name));
    }
  }
}

Options baseline_audit_options(const std::string& url, const Options& options,
                               const Options& typed) {
  Options audit{{{"url", {url}}}};
  for (const std::string& name : server_flag_names()) {
    if (options.has(name) && name != "server-log") {
      audit.values[name] = (typed.has(name) ? typed : options).all(name);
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
