#include <fmt/core.h>

#include <algorithm>

#include "cli/gate_runner.hpp"
#include "cli/live_audit.hpp"
#include "cli/run.hpp"
#include "core/errors.hpp"
#include "core/text.hpp"
#include "gate/arm_checks.hpp"
#include "gate/compare_checks.hpp"
#include "gate/toml_value.hpp"
#include "suites/drift/recording.hpp"
#include "suites/suites.hpp"

namespace quantgate {
namespace {

// On a server with a context of 32K tokens.
Cost cost_of(const Arm& arm, Options options) {
  options.values.erase("server-log");
  LiveAudit live("localhost", options, options);
  Audit& audit = live.audit;
  audit.settings["context_tokens"] = {"32768"};
  const std::vector<Check> checks = judges_of(all_suites(audit.options.packs));
  Cost total;
  for (const CheckRow& row :
       plan_checks(checks, audit_globs(options.all("only")), usual_suites(audit))) {
    const Cost cost = row.id == anchor_id && arm.role != Arm::Role::baseline
                          ? drift::cost_of_replaying(audit)
                          : cost_of_suite(audit, find_check(checks, row.id) - checks.data());
    total.prompt_tokens += cost.prompt_tokens;
    total.output_tokens += cost.output_tokens;
  }
  return total;
}

int dry_run(const GateRunner& runner) {
  const GateFile& gate = runner.gate();
  const InFolder there(gate.folder);
  std::string text;
  for (const GateStep& step : gate.steps) {
    text +=
        fmt::format("step {}\n    quantgate {}\n", step.name, printable(join(step.arguments, " ")));
  }
  Cost total;
  size_t boots = 0;
  std::string serving;
  for (const Arm& arm : gate.arms) {
    const Cost cost = arm.run.empty() ? cost_of(arm, runner.audit_options_of(arm)) : Cost();
    total = {total.prompt_tokens + cost.prompt_tokens, total.output_tokens + cost.output_tokens};
    std::string source = arm.run;
    if (!arm.launch.empty()) {
      source = arm.server() == serving ? "the same server" : without_keys(arm.command());
      boots += arm.server() == serving ? 0 : 1;
    } else if (arm.run.empty()) {
      source = ServerUrl(with_variables(arm.url)).shown();
    }
    serving = arm.server();
    text += fmt::format("{} {}: {} prompt and {} output tokens\n    {}\n", name_of(arm.role),
                        arm.name, cost.prompt_tokens, cost.output_tokens, printable(source));
  }
  print_result(fmt::format("{}\n{}, {}: about {} prompt and {} output tokens, plus any reasoning\n",
                           text, count_of(gate.arms.size(), "arm", "arms"),
                           count_of(boots, "boot", "boots"), total.prompt_tokens,
                           total.output_tokens));
  return 0;
}

// --arm NAME is --only arm/NAME.
void select_arms(Options& options, const GateFile& gate) {
  const std::vector<std::string> names = names_of(gate.arms);
  for (const std::string& name : options.all("arm")) {
    if (std::ranges::count(names, name) == 0) {
      throw UsageError(
          fmt::format("there is no arm '{}'; did you mean '{}'?", name, nearest(name, names)));
    }
    options.values["only"].push_back("arm/" + name);
  }
  options.values.erase("arm");
}

int gate(const Invocation& typed) {
  Invocation invocation = typed;
  if (const std::optional<std::string> path = typed.given.text("files")) {
    const GateFile file = read_gate_file(*path);
    select_arms(invocation.given, file);
    const GateRunner runner(file, typed.given);
    runner.validate();
    if (typed.given.has("dry-run")) {
      return dry_run(runner);
    }
  } else if (!typed.given.has("resume") || typed.given.has("dry-run")) {
    throw UsageError("gate needs a gate file; `quantgate init URL` writes one to start from");
  }
  refuse_to_overwrite(invocation.given, "files");
  Run run("gate", std::move(invocation));
  run.forget_seed();
  GateRunner runner(read_gate_file(run.options().text("files").value_or("")), run.options());
  std::vector<Check> checks;
  for (const std::string& id : runner.ids()) {
    checks.push_back(gate_check(id));
  }
  return run.execute(
      {.checks = checks,
       .connect =
           [&] {
             runner.begin(run.record());
             return Settings();
           },
       .observe = [&](size_t i, Recorder& recorder) { runner.observe(checks[i].id, recorder); }});
}

}  // namespace

Command gate_command() {
  using Takes = Flag::Takes;
  std::vector<Flag> flags = with_run_flags(
      {{"files", "FILE.toml", "The gate file"},
       {"--arm", "NAME", "Run only this arm; repeatable", Takes::repeated_value},
       {"--judge", "", "Start no server: judge the runs that --arm saved", Takes::nothing},
       {"--runs", "FOLDER", "For each arm's record and log (default: FILE-runs)"},
       {"--dry-run", "", "List the arms and their cost in tokens", Takes::nothing},
       {"--keep-going", "", "Run everything, even after a failure", Takes::nothing}});
  // These differ from arm to arm, so they belong in the file.
  std::erase_if(flags,
                [](const Flag& flag) { return flag.name == "--declare" || flag.name == "--seed"; });
  return {"gate",
          "Launch each configuration in turn, and judge it: the entry for CI",
          {"quantgate gate gate.toml --dry-run", "quantgate gate gate.toml --out gate.json",
           "quantgate gate gate.toml --arm nvfp4", "quantgate gate gate.toml --judge"},
          flags,
          gate};
}

}  // namespace quantgate
