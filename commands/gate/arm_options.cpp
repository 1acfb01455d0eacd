#include "commands/gate/arm_options.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cli/command.hpp"
#include "commands/common/compare_options.hpp"
#include "commands/common/live_audit.hpp"
#include "commands/common/secret_flags.hpp"
#include "core/errors.hpp"
#include "core/requested_checks.hpp"
#include "core/text.hpp"
#include "gate/matrix/arm_server.hpp"
#include "gate/compare/checks.hpp"

namespace quantgate {
namespace {

using Words = std::vector<std::string>;

std::vector<Command> nested_commands() {
  return {audit_command(), compare_command(), probe_command(), checkpoint_command()};
}

void append(Words& words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
}

void append_pairs(Words& words, const std::string& flag, const Arm::Values& values) {
  for (const auto& [name, value] : values) {
    append(words, {flag, fmt::format("{}={}", name, value)});
  }
}

NestedCommand parse(const Words& words) {
  NestedCommand command{words.front(), options_in(nested_commands(), words)};
  for (const Flag& flag : flags_of(command.name)) {
    if (flag.is(Flag::transient) && flag.is(Flag::output) && command.options.has(flag.key())) {
      throw UsageError(flag.name + " is for the whole gate; give it to `quantgate gate`");
    }
  }
  return command;
}

bool expects_otherwise(const Arm& arm, const Arm& baseline) {
  return std::ranges::any_of(arm.expect, [&](const auto& entry) {
    return baseline.expect.contains(entry.first) && baseline.expect.at(entry.first) != entry.second;
  });
}

// What a saved run was asked is past changing.
void refuse_other_flags(const NestedCommand& command, const SavedRun& saved) {
  const Options wanted = with_secrets_hidden(command.name, {command.options}).given;
  for (const Flag& flag : flags_of(command.name)) {
    const std::string key = flag.key();
    const bool is_usual =
        key == "profile" && wanted.text(key) == "quick" && !saved.record.options.has(key);
    const Words had =
        key == "seed" ? Words{std::to_string(saved.record.seed)} : saved.record.options.all(key);
    if (flag.is(Flag::fixed | Flag::inherited) && wanted.has(key) && wanted.all(key) != had &&
        !is_usual) {
      throw UsageError(fmt::format("{} was not made with {} {}; record it so, or leave that out",
                                   saved.path, flag.name, join(wanted.all(key), " ")));
    }
  }
}

// The checks that the arm will have. Empty if that cannot be told here.
Words validate_arm(const GateFile& gate, const Arm& arm, bool starts_servers) {
  const NestedCommand command = command_of(gate, arm);
  terms_in(command.options);
  if (!arm.run.empty() && arm.role == Arm::Role::baseline) {
    // The other arms' commands hold it to the flags that all share.
    const SavedRun saved = SavedRun::load_baseline(arm.run);
    refuse_other_flags(command_of({.arms = {arm}}, arm), saved);
    return saved.side().checks;
  }
  if (!arm.run.empty()) {
    refuse_other_flags(command, SavedRun::load(arm.run));
  } else if (starts_servers) {
    for (const auto& [name, value] : arm.env) {
      with_variables(value);
    }
    return LiveAudit(replace_all(with_variables(arm.url), "{port}", "1"), as_an_audit(command))
        .planned_checks();
  }
  return {};
}

}  // namespace

void NestedCommand::run(const std::string& path, const Digests& made_from) const {
  Invocation invocation{options, {name}, true, made_from};
  invocation.given.values["out"] = {path};
  for (const Flag& flag : flags_of(name)) {
    if (flag.value_name.empty() && invocation.given.has(flag.key())) {
      invocation.arguments.push_back(flag.name);
    }
    for (const std::string& value : invocation.given.all(flag.key())) {
      append(invocation.arguments,
             flag.name == flag.key() ? Words{value} : Words{flag.name, value});
    }
  }
  const std::vector<Command> commands = nested_commands();
  std::ranges::find(commands, name, &Command::name)->run(invocation);
}

NestedCommand command_of(const GateStep& step) {
  return parse(step.arguments);
}

NestedCommand command_of(const GateFile& gate, const Arm& arm) {
  const bool is_baseline = arm.role == Arm::Role::baseline;
  Words words = is_baseline ? Words{"audit", "URL"} : Words{"compare", "BASELINE", "URL"};
  append(words, gate.audit_flags);
  append(words, arm.flags);
  append_pairs(words, "--sampler", arm.sampler);
  append_pairs(words, "--expect", arm.expect);
  append_pairs(words, "--declare", arm.declare);
  const bool only_drifts = arm.role == Arm::Role::control && arm.knobs.empty();
  for (const std::string& glob : only_drifts ? Words{"drift/*"} : gate.checks) {
    append(words, {"--only", is_baseline ? audit_globs({glob}).front() : glob});
  }
  if (!is_baseline) {
    const Arm& first = gate.arms.front();
    append(words, gate.compare_flags);
    append_pairs(words, "--declare-baseline", first.declare);
    const double share = Terms().false_alarms / static_cast<double>(gate.arms.size() - 1);
    append(words, {"--false-alarms", fmt::format("{}", share)});
    const bool both_are_launched = !arm.launch.empty() && !first.launch.empty();
    if (both_are_launched ? arm.server() != first.server() : expects_otherwise(arm, first)) {
      words.emplace_back("--must-differ");
    }
  }
  NestedCommand command = parse(words);
  if (command.options.all("files").size() > 2) {
    throw UsageError("`flags` has a word that no flag takes; write each flag before its value");
  }
  command.options.values.erase(is_baseline ? "url" : "files");
  if (arm.role == Arm::Role::control && &arm == &gate.arms.at(1)) {
    command.options.values.erase("max-ratio");  // no control comes before it
  }
  if (only_drifts) {
    for (const Flag& flag : idle_flags(command.name, command.options, {anchor_id})) {
      command.options.values.erase(flag.key());
    }
  }
  return command;
}

NestedCommand for_a_saved_run(NestedCommand command, const RunRecord& saved) {
  Options& options = command.options;
  for (const Flag& flag : flags_of(command.name)) {
    if (!flag.is_for_a_server() || options.values.erase(flag.key()) == 0 || flag.checks.empty()) {
      continue;
    }
    // The check that the flag added to the run.
    const std::string& glob = flag.checks.front();
    const auto is_it = [&](const CheckRow& row) { return matches(glob, row.id); };
    if (options.has("only") &&
        (flag.is(Flag::demands) || std::ranges::any_of(saved.checks, is_it)) &&
        std::ranges::count(options.all("only"), glob) == 0) {
      options.values["only"].push_back(glob);
    }
  }
  return command;
}

Options as_an_audit(const NestedCommand& command) {
  Options options = command.options;
  options.values.erase("server-log");  // its server has not written it yet
  if (options.has("only")) {
    options.values["only"] = audit_globs(options.all("only"));
  }
  return options;
}

void validate(const GateFile& gate, bool starts_servers) {
  std::string part;
  try {
    for (const GateStep& step : gate.steps) {
      part = step.name;
      command_of(step);
    }
    Words of_the_baseline;
    for (const Arm& arm : gate.arms) {
      part = arm.name;
      const Words checks = validate_arm(gate, arm, starts_servers);
      if (arm.role == Arm::Role::baseline) {
        of_the_baseline = checks;
      } else if (!of_the_baseline.empty()) {
        refuse_idle_bounds(command_of(gate, arm).options, of_the_baseline);
      }
    }
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("in the gate file, for {}: {}", part, error.what()));
  }
}

}  // namespace quantgate
