#include "commands/gate/arm_options.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "commands/common/compare_options.hpp"
#include "commands/common/live_audit.hpp"
#include "commands/common/probe_options.hpp"
#include "commands/common/secret_flags.hpp"
#include "core/errors.hpp"
#include "core/flag_table.hpp"
#include "core/requested_checks.hpp"
#include "core/text.hpp"
#include "gate/compare/checks.hpp"
#include "gate/matrix/arm_server.hpp"

namespace quantgate {
namespace {

using Words = std::vector<std::string>;

// Says which step or arm a refusal is about.
template <class Part, class Work>
void for_each_part(Part& parts, Work work) {
  for (auto& part : parts) {
    try {
      work(part);
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("in the gate file, for {}: {}", part.name, error.what()));
    }
  }
}

void refuse_outputs(const std::string& command, const Options& options) {
  for (const Flag& flag : flags_of(command)) {
    if (flag.is(Flag::transient) && flag.is(Flag::output) && options.has(flag)) {
      throw UsageError(flag.name + " is for the whole gate; give it to `quantgate gate`");
    }
  }
}

void add_pairs(Options& options, const flag::Pairs& flag, const Arm::Values& values) {
  for (const auto& [name, value] : values) {
    options.add(flag, {fmt::format("{}={}", name, value)});
  }
}

bool expects_otherwise(const Arm& arm, const Arm& baseline) {
  return std::ranges::any_of(arm.expect, [&](const auto& entry) {
    return baseline.expect.contains(entry.first) && baseline.expect.at(entry.first) != entry.second;
  });
}

Options options_in(const Words& flags, const Arm& arm, const FlagParser& parse) {
  Options options = parse(arm.command_name(), flags);
  refuse_outputs(arm.command_name(), options);
  if (options.has(flag::url) || options.has(flag::sides)) {
    throw UsageError("`flags` has a word that no flag takes; write each flag before its value");
  }
  add_pairs(options, flag::sampler, arm.sampler);
  add_pairs(options, flag::expect, arm.expect);
  add_pairs(options, flag::declare, arm.declare);
  return options;
}

Options options_of(const GateFile& gate, const Arm& arm, const FlagParser& parse) {
  Words flags = gate.flags;
  flags.insert(flags.end(), arm.flags.begin(), arm.flags.end());
  Options options = options_in(flags, arm, parse);
  for (const Flag& flag : flags_of(arm.command_name())) {
    if (gate.options.has(flag)) {
      const std::string value = gate.options.last(flag).value_or("");
      options.add(flag, flag.value_name.empty() ? Words() : Words{with_variables(value)});
    }
  }
  for (const Flag& flag : flags_of("compare")) {
    if (arm.stands_alone && arm.role == Arm::Role::candidate && gate.options.has(flag) &&
        !options.has(flag)) {
      throw UsageError(fmt::format("{} needs a baseline; add one, or leave that out",
                                   replace_all(flag.key(), "-", "_")));
    }
  }
  const bool only_drifts = arm.role == Arm::Role::control && arm.knobs.empty();
  for (const std::string& glob : only_drifts ? Words{"drift/*"} : gate.checks) {
    options.add(flag::only, {arm.stands_alone ? audit_globs({glob}).front() : glob});
  }
  if (arm.stands_alone) {
    return options;
  }
  const Arm& first = gate.arms.front();
  add_pairs(options, flag::declare_baseline, first.declare);
  const double share = CompareOptions().false_alarms / static_cast<double>(gate.arms.size() - 1);
  options.add(flag::false_alarms, {fmt::format("{}", share)});
  const bool both_are_launched = !arm.launch.empty() && !first.launch.empty();
  if (both_are_launched ? arm.server() != first.server() : expects_otherwise(arm, first)) {
    options.add(flag::must_differ);
  }
  if (arm.role == Arm::Role::control && &arm == &gate.arms.at(1)) {
    options.erase(flag::max_ratio);  // no control comes before it
  }
  for (const Flag& flag :
       only_drifts ? idle_flags("compare", options, {drift_baseline_id}) : std::vector<Flag>()) {
    options.erase(flag);
  }
  return options;
}

// What a saved run was asked is past changing.
void refuse_other_flags(const std::string& command, const Options& options, const SavedRun& saved) {
  const Options wanted = with_secrets_hidden(command, {options}).given;
  const Options had = quantgate::options_of(saved);
  for (const Flag& flag : flags_of(command)) {
    if (flag.is(Flag::fixed | Flag::inherited) && wanted.has(flag) &&
        !asks_the_same(flag, wanted, had)) {
      throw UsageError(fmt::format("{} was not made with {} {}; record it so, or leave that out",
                                   saved.path, flag.name, join(wanted.all(flag), " ")));
    }
  }
}

// The checks that the arm will have. Empty if that cannot be told here.
Words validate_arm(const Arm& arm, bool starts_servers) {
  compare_options(arm.options);
  if (!arm.run.empty() && arm.role == Arm::Role::baseline) {
    // The other arms' commands hold it to the flags that all share.
    const SavedRun saved = SavedRun::load_baseline(arm.run);
    refuse_other_flags("audit", arm.own_options, saved);
    return saved.side().checks;
  }
  if (!arm.run.empty() && arm.stands_alone) {
    refuse_other_flags("audit", arm.options, SavedRun::load(arm.run));
  } else if (!arm.run.empty()) {
    refuse_other_flags("compare", arm.options, SavedRun::load(arm.run));
  } else if (starts_servers) {
    for (const auto& [name, value] : arm.env) {
      with_variables(value);
    }
    return LiveAudit(replace_all(with_variables(arm.url), "{port}", "1"), as_an_audit(arm.options))
        .planned_checks();
  }
  return {};
}

}  // namespace

void resolve_options(GateFile& gate, const FlagParser& parse) {
  for_each_part(gate.steps, [&](GateStep& step) {
    step.options = parse(step.command_name(), {step.arguments.begin() + 1, step.arguments.end()});
    refuse_outputs(step.command_name(), step.options);
  });
  for_each_part(gate.arms, [&](Arm& arm) {
    arm.options = options_of(gate, arm, parse);
    arm.own_options = options_in(arm.flags, arm, parse);
  });
}

Options for_a_saved_run(Options options, const RunRecord& saved) {
  for (const Flag& flag : flags_of("compare")) {
    if (!flag.is_for_a_server() || options.values.erase(flag.key()) == 0 || flag.checks.empty()) {
      continue;
    }
    // The check that the flag added to the run.
    const std::string& glob = flag.checks.front();
    const auto is_it = [&](const CheckRow& row) { return matches(glob, row.id); };
    if (options.has(flag::only) &&
        (flag.is(Flag::demands) || std::ranges::any_of(saved.checks, is_it)) &&
        std::ranges::count(options[flag::only], glob) == 0) {
      options.add(flag::only, {glob});
    }
  }
  return options;
}

Options as_an_audit(Options options) {
  options.erase(flag::server_log);  // its server has not written it yet
  if (options.has(flag::only)) {
    options.set_all(flag::only, audit_globs(options[flag::only]));
  }
  return options;
}

void validate(const GateFile& gate, bool starts_servers) {
  for_each_part(gate.steps, [&](const GateStep& step) {
    if (starts_servers && step.command_name() == "probe") {
      check_probe_options(step.options);
    }
  });
  Words of_the_baseline;
  for_each_part(gate.arms, [&](const Arm& arm) {
    const Words checks = validate_arm(arm, starts_servers);
    if (arm.role == Arm::Role::baseline) {
      of_the_baseline = checks;
    } else if (!of_the_baseline.empty()) {
      refuse_idle_bounds(arm.options, of_the_baseline);
    }
  });
}

}  // namespace quantgate
