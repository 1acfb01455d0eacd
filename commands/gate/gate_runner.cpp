#include "commands/gate/gate_runner.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "commands/common/output.hpp"
#include "commands/gate/arm_options.hpp"
#include "core/environment.hpp"
#include "core/errors.hpp"
#include "core/flag_table.hpp"
#include "core/interrupt.hpp"
#include "core/requested_checks.hpp"
#include "core/text.hpp"
#include "gate/compare/saved_runs.hpp"
#include "gate/matrix/arm_checks.hpp"
#include "gate/matrix/provenance.hpp"
#include "gate/migration.hpp"
#include "runners/endpoint/configuration.hpp"
#include "runners/kernels/adapter/python_launch.hpp"
#include "runners/secrets/redaction.hpp"

namespace quantgate {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

// Throws CheckError unless the record is finished, or has found a fault.
RunRecord run_part(RunRecord (*command)(const Invocation&), Options options,
                   const std::string& path, const Digests& made_from, bool server_is_ours = false) {
  fs::remove(path + ".journal");  // its server is gone, so it starts again
  options.set(flag::out, path);
  RunRecord record = command(
      {.given = std::move(options), .made_from = made_from, .server_is_ours = server_is_ours});
  throw_if_interrupted();
  if (record.partial() && record.verdict() != Verdict::fail) {
    throw CheckError(why_unfinished(record));
  }
  return record;
}

// Of those that are for every arm, or for this one.
std::optional<std::string> failed_step(const GateFile& gate, const Arm& arm,
                                       const Observations& observations) {
  for (const GateStep& step : gate.steps) {
    std::string id = id_of(step);
    if ((step.server.empty() || step.server == arm.server()) && observations.contains(id) &&
        gate_check(id).judge(observations).verdict == Verdict::fail) {
      return id;
    }
  }
  return std::nullopt;
}

// The engine of an arm's step has that arm's variables.
Options with_variables_of(const GateStep& step) {
  Options options = step.options;
  std::string exports;
  for (const auto& [name, value] : step.env) {
    const std::string pair = name + "=" + replace_all(with_variables(value), "{port}", "0");
    exports += "export " + shell_quote(pair) + "; ";
  }
  if (!exports.empty()) {
    options.set(flag::python,
                exports + python_command(options[flag::python].value_or(default_python())));
  }
  return options;
}

}  // namespace

GateRunner::GateRunner(GateFile gate, Options options)
    : gate_(std::move(gate)),
      options_(std::move(options)),
      runs_(gate_, options_),
      judges_only_(options_[flag::judge]),
      // A failure that is expected must not cut short what may hide another.
      keeps_going_(options_[flag::keep_going] || options_.has(flag::expect_failures)) {}

std::vector<std::string> GateRunner::ids() const {
  std::vector<std::string> ids;
  ids.reserve(gate_.steps.size() + gate_.arms.size());
  for (const GateStep& step : gate_.steps) {
    ids.push_back(id_of(step));
  }
  for (const Arm& arm : gate_.arms) {
    ids.push_back(id_of(arm));
  }
  ids.emplace_back(arms_table_id);
  return ids;
}

void GateRunner::refuse_changes(const RunRecord& record) const {
  const auto refuse = [](const std::string& id, const std::string& how) {
    return UsageError(
        fmt::format("cannot resume: {} {}; restore it, or start with another --out", id, how));
  };
  std::vector<Check> checks;
  std::ranges::transform(ids(), std::back_inserter(checks), gate_check);
  for (const CheckRow& row : requested_checks("gate", options_, checks, {})) {
    if (!planned_.contains(row.id)) {
      throw refuse(row.id, "was added since the run began");
    }
  }
  const InFolder there(gate_.folder);
  const auto check = [&](const auto& part) {
    const std::string id = id_of(part);
    const std::string changed = record.observations.contains(id)
                                    ? change_since(record.observations.at(id), part,
                                                   with_bounds(provenance_of(part), part.options))
                                    : "";
    if (!changed.empty()) {
      throw refuse(id, fmt::format("has changed since it ran ({})", changed));
    }
  };
  std::ranges::for_each(gate_.steps, check);
  std::ranges::for_each(gate_.arms, check);
}

// A declaration is not verified, so the same server would pass as something else.
void GateRunner::refuse_two_claims_of_one_server() const {
  std::map<std::string, const Arm*> first_of;
  for (const Arm& arm : gate_.arms) {
    if (!runs_.is_live(arm) || !planned_.contains(id_of(arm))) {
      continue;
    }
    const Arm& first =
        *first_of.try_emplace(arm.server() + Json(arm.flags).dump(), &arm).first->second;
    for (const auto& [name, value] : arm.declare) {
      if (!first.declare.contains(name) || first.declare.at(name) != value) {
        throw UsageError(fmt::format(
            "{} has the same server as {}, and declares another {}; give it the args, env or url "
            "that make it so",
            arm.name, first.name, excerpt(name, 60)));
      }
    }
  }
}

void GateRunner::begin(Run& run) {
  const RunRecord& record = run.record();
  std::ranges::copy(ids_of(record.checks), std::inserter(planned_, planned_.end()));
  runs_.check_files(run);
  refuse_changes(record);
  refuse_two_claims_of_one_server();
  if (record.partial()) {
    runs_.claim(run);
  }
}

Digests GateRunner::with_rerun(Digests made_from, const std::string& id) const {
  made_from[gate_command_key] =
      RunRecord{.command = "gate", .options = options_}.rerun_command({id});
  return made_from;
}

// One that this run does not make. Throws CheckError and UsageError.
GateRunner::ArmRecord GateRunner::saved_record(const Arm& arm, const RunRecord* baseline) const {
  if (!arm.run.empty()) {
    return {arm.run, open_record(arm.run)};
  }
  const std::string path = runs_.path_of(arm.name, ".json");
  const Digests own = provenance_of(arm);
  return {path, runs_.load(path, baseline != nullptr ? with_baseline(own, *baseline) : own,
                           "--arm " + arm.name)};
}

GateRunner::ArmRecord GateRunner::baseline_record(const Observations& observations) const {
  const Arm& arm = gate_.arms.front();
  if (planned_.contains(id_of(arm)) && !observations.contains(id_of(arm))) {
    throw CheckError(
        fmt::format("the baseline has no run; make one first, with --arm {}", arm.name));
  }
  const std::string path = planned_.contains(id_of(arm)) && runs_.is_live(arm)
                               ? runs_.output_of(arm)
                               : saved_record(arm, nullptr).path;
  return {path, SavedRun::load_baseline(path).record};
}

// Those that come before the arm. False if one has yet to run.
bool GateRunner::add_controls(Options& options, const Arm& arm, const RunRecord& baseline,
                              const Observations& observations) const {
  bool has_all = true;
  for (const Arm* other = &gate_.arms[1]; other < &arm && other->role == Arm::Role::control;
       ++other) {
    if (observations.contains(id_of(*other))) {
      options.add(flag::control, {runs_.output_of(*other)});
    } else if (planned_.contains(id_of(*other))) {
      continue;  // its own row has the error
    } else if (!other->run.empty() || fs::exists(runs_.path_of(other->name, ".json"))) {
      options.add(flag::control, {saved_record(*other, &baseline).path});
    } else {
      has_all = false;
    }
  }
  return has_all;
}

Json GateRunner::run_step(const GateStep& step) const {
  const std::string path = runs_.path_of(step.name, ".step.json");
  const auto command = step.command_name() == "probe" ? commands::probe : commands::checkpoint;
  const Digests made_from = provenance_of(step);
  const RunRecord record = judges_only_ ? runs_.load(path, made_from, "--only " + id_of(step))
                                        : run_part(command, with_variables_of(step), path,
                                                   with_rerun(made_from, id_of(step)));
  return stored_step(step, {runs_.shown(path), to_json(record), made_from});
}

Json GateRunner::run_arm(const Arm& arm, const Observations& observations) {
  Options options = arm.options;
  Digests made_from = provenance_of(arm);
  PartOfGate part{.made_from = with_bounds(made_from, options)};
  if (arm.stands_alone && !runs_.is_live(arm)) {
    const ArmRecord saved = saved_record(arm, nullptr);
    check_expected(SavedRun::load_baseline(saved.path).record.target, arm.expect);
    return stored_arm(arm, {runs_.shown(saved.path), to_json(saved.record), part.made_from});
  }
  if (!arm.stands_alone) {
    baseline_record(observations);  // before a boot that may take minutes
  }
  if (runs_.is_live(arm)) {
    print_note(
        fmt::format("{}: {}", arm.name, arm.launch.empty() ? "testing it" : "starting its server"));
    server_.serve(arm, runs_.path_of(arm.name, ".log"),
                  {options[flag::proxy].value_or(""), options[flag::ca_cert].value_or("")});
    if (!server_.log().empty() && !options.has(flag::server_log)) {
      options.set(flag::server_log, server_.log());
    }
  }
  if (arm.stands_alone) {
    options.set(flag::url, server_.url());
  } else {
    const ArmRecord baseline = baseline_record(observations);
    made_from = with_baseline(made_from, baseline.record);
    std::string source = server_.url();
    if (!runs_.is_live(arm)) {
      const ArmRecord saved = saved_record(arm, &baseline.record);
      options = for_a_saved_run(options, saved.record);
      source = saved.path;
    }
    options.set_all(flag::sides, {baseline.path, source});
    // Another sampler is compared on outcomes only, of which a control says nothing.
    const Words sampler = options.all(flag::sampler);
    if (sampler.empty() || sampler == baseline.record.options.all(flag::sampler)) {
      part.awaits_controls = !add_controls(options, arm, baseline.record, observations);
    }
    if (keeps_going_) {
      options.add(flag::keep_going);
    }
  }
  const RunRecord record = run_part(arm.stands_alone ? commands::audit : commands::compare, options,
                                    runs_.output_of(arm), with_rerun(made_from, id_of(arm)),
                                    runs_.is_live(arm) && !arm.launch.empty());
  if (runs_.is_live(arm) && record.verdict() != Verdict::fail) {
    try {
      server_.confirm_it_was_ours();
    } catch (const CheckError&) {
      set_aside(runs_.output_of(arm));  // or --judge would take it
      throw;
    }
  }
  part.path = runs_.shown(runs_.output_of(arm));
  part.run = to_json(record);
  return stored_arm(arm, part);
}

void GateRunner::observe_arm(const Arm& arm, Recorder& recorder) {
  const std::string id = id_of(arm);
  const Observations& observations = recorder.observations();
  const auto give_up = [&](const std::string& why) {
    const std::vector<std::string> output = server_.last_output();
    server_.stop();
    recorder.observe(attempt_key(id, observations),
                     [&] { return stored_attempt(arm, why, output); });
    throw CheckError(why);
  };
  const std::optional<std::string> failed =
      keeps_going_ ? std::nullopt : failed_step(gate_, arm, observations);
  Json result;
  try {
    result = failed ? stored_skip(*failed + " has failed; --keep-going starts the servers anyway")
                    : run_arm(arm, observations);
  } catch (const RunError& error) {
    give_up(without_secrets(error.what()));
  } catch (const UsageError& error) {
    give_up(without_secrets(error.what()));
  }
  recorder.observe(id, [&] { return result; });
}

void GateRunner::observe(const std::string& id, Recorder& recorder) {
  const InFolder there(gate_.folder);
  if (recorder.observations().contains(id)) {
    return;
  }
  for (const GateStep& step : gate_.steps) {
    try {
      if (id == id_of(step)) {
        recorder.observe(id, [&] { return run_step(step); });
      }
    } catch (const UsageError& error) {
      throw CheckError(without_secrets(error.what()));
    }
  }
  Words names;
  for (const Arm& arm : gate_.arms) {
    names.push_back(arm.name);
    if (id == id_of(arm)) {
      observe_arm(arm, recorder);
    }
  }
  if (id == arms_table_id) {
    server_.stop();
    std::erase_if(names,
                  [&](const std::string& name) { return !planned_.contains("arm/" + name); });
    recorder.observe(id, [&] { return names; });
  }
}

}  // namespace quantgate
