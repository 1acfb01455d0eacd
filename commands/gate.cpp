#include <fmt/core.h>

#include <algorithm>

#include "commands/commands.hpp"
#include "commands/common/live_audit.hpp"
#include "commands/common/run.hpp"
#include "commands/gate/arm_options.hpp"
#include "commands/gate/gate_runner.hpp"
#include "core/errors.hpp"
#include "core/flag_table.hpp"
#include "core/text.hpp"
#include "gate/compare/checks.hpp"
#include "gate/matrix/arm_checks.hpp"
#include "runners/secrets/redaction.hpp"
#include "suites/all_checks.hpp"
#include "suites/drift/recording.hpp"

namespace quantgate {
namespace {

// On a server with a context of 32K tokens.
Cost cost_of(const Arm& arm) {
  LiveAudit live("localhost", as_an_audit(arm.options));
  Audit& audit = live.audit;
  audit.settings["context_tokens"] = {"32768"};
  const std::vector<Check> checks = judges_of(audit_checks(audit.options.packs));
  Cost total;
  for (const std::string& id : live.planned_checks()) {
    const Cost cost = id == drift_baseline_id && !arm.stands_alone
                          ? drift::cost_of_replaying(audit)
                          : cost_of_audit_check(audit, find_check(checks, id) - checks.data());
    total.prompt_tokens += cost.prompt_tokens;
    total.output_tokens += cost.output_tokens;
  }
  return total;
}

std::string describe(const GateFile& gate) {
  const InFolder there(gate.folder);
  std::string text;
  for (const GateStep& step : gate.steps) {
    std::vector<std::string> words;
    std::ranges::transform(step.arguments, std::back_inserter(words), shell_quote);
    text += fmt::format("step {}\n    quantgate {}\n", step.name,
                        printable(without_secrets(join(words, " "))));
  }
  Cost total;
  size_t boots = 0;
  std::string serving;
  for (const Arm& arm : gate.arms) {
    const Cost cost = arm.run.empty() ? cost_of(arm) : Cost();
    total = {total.prompt_tokens + cost.prompt_tokens, total.output_tokens + cost.output_tokens};
    std::string source = arm.run;
    if (!arm.launch.empty()) {
      source = arm.server() == serving ? "the same server" : without_secrets(arm.command());
      boots += arm.server() == serving ? 0 : 1;
    } else if (arm.run.empty()) {
      source = ServerUrl(with_variables(arm.url)).shown();
    }
    serving = arm.server();
    const std::string_view role = name_of(arm.role);
    text += fmt::format("{}{}: {} prompt and {} output tokens\n    {}\n", role,
                        arm.name == role ? "" : " " + arm.name, cost.prompt_tokens,
                        cost.output_tokens, printable(source));
  }
  return fmt::format("{}\n{}, {}: about {} prompt and {} output tokens, plus any reasoning\n", text,
                     count_of(gate.arms.size(), "arm", "arms"), count_of(boots, "boot", "boots"),
                     total.prompt_tokens, total.output_tokens);
}

// --arm NAME is --only arm/NAME.
void select_arms(Options& options, const GateFile& gate) {
  const std::vector<std::string> names = names_of(gate.arms);
  for (const std::string& name : options[flag::arm]) {
    if (std::ranges::count(names, name) == 0) {
      throw UsageError(
          fmt::format("there is no arm '{}'; did you mean '{}'?", name, nearest(name, names)));
    }
    options.add(flag::only, {"arm/" + name});
  }
  options.erase(flag::arm);
}

// Before anything can print one of its secrets.
GateFile open_gate_file(const Options& options, const FlagParser& parse) {
  const std::optional<std::string> path = options[flag::gate_file];
  if (!path) {
    throw UsageError("gate needs a gate file; `quantgate init URL` writes one to start from");
  }
  GateFile gate = read_gate_file(*path);
  for (const GateStep& step : gate.steps) {
    remember_secrets(secrets_named_in(join(step.arguments, " ")));
  }
  for (const Arm& arm : gate.arms) {
    remember_secrets(secrets_of(arm));
  }
  resolve_options(gate, parse);
  return gate;
}

void validate_for(const Options& options, const GateFile& file) {
  const InFolder there(file.folder);
  validate(file, !options[flag::judge]);
}

}  // namespace

std::string commands::dry_run(const Options& given, const FlagParser& parse) {
  const GateFile file = open_gate_file(given, parse);
  Options options = given;
  select_arms(options, file);
  validate_for(options, file);
  return describe(file);
}

RunRecord commands::gate(const Invocation& typed, const FlagParser& parse) {
  Invocation invocation = typed;
  std::optional<GateFile> file;
  if (typed.given.has(flag::gate_file) || !typed.given.has(flag::resume)) {
    file = open_gate_file(typed.given, parse);
    select_arms(invocation.given, *file);
    validate_for(typed.given, *file);
  } else if (typed.given.has(flag::arm)) {
    throw UsageError("--arm needs the gate file; give it too, or resume without --arm");
  }
  Run run("gate", invocation);
  run.forget_seed();
  if (!file) {
    file = open_gate_file(run.options(), parse);
    if (run.record().partial()) {
      validate_for(run.options(), *file);
    }
  }
  GateRunner runner(*file, run.options());
  std::vector<Check> checks;
  for (const std::string& id : runner.ids()) {
    checks.push_back(gate_check(id));
  }
  run.plan(checks);
  runner.begin(run);
  return run.execute(
      {.checks = checks,
       .connect = [] { return Settings(); },
       .observe = [&](size_t i, Recorder& recorder) { runner.observe(checks[i].id, recorder); }});
}

}  // namespace quantgate
