#include "cli/gate_runner.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "cli/compare_options.hpp"
#include "cli/live_audit.hpp"
#include "cli/run.hpp"
#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/interrupt.hpp"
#include "core/text.hpp"
#include "gate/arm_checks.hpp"
#include "gate/compare_checks.hpp"
#include "gate/saved_runs.hpp"
#include "runners/endpoint/configuration.hpp"
#include "suites/suites.hpp"

namespace quantgate {
namespace {

namespace fs = std::filesystem;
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

// The whole record. Throws CheckError unless it is finished, or has found a fault.
Json run_nested(Words arguments, const std::string& path) {
  fs::remove(path + ".journal");  // its server is gone, so it starts again
  append(arguments, {"--out", path});
  run_quietly(nested_commands(), arguments);
  throw_if_interrupted();
  const RunRecord record = load_record(path);
  if (record.partial() && record.verdict() != Verdict::fail) {
    throw CheckError(why_unfinished(record));
  }
  return to_json(record);
}

// As it is reached from where the gate was started.
std::string shown(const std::string& path, const std::string& from) {
  return fs::proximate(fs::absolute(path), from);
}

bool expects_otherwise(const Arm& arm, const Arm& baseline) {
  return std::ranges::any_of(arm.expect, [&](const auto& entry) {
    return baseline.expect.contains(entry.first) && baseline.expect.at(entry.first) != entry.second;
  });
}

std::optional<std::string> failed_step(const Observations& observations) {
  for (const auto& [id, stored] : observations.under("step")) {
    if (gate_check(id).judge(observations).verdict == Verdict::fail) {
      return id;
    }
  }
  return std::nullopt;
}

}  // namespace

InFolder::InFolder(const std::string& folder) : before_(fs::current_path()) {
  fs::current_path(folder);
}

InFolder::~InFolder() {
  std::error_code gone;
  fs::current_path(before_, gone);
}

GateRunner::GateRunner(GateFile gate, const Options& options)
    : gate_(std::move(gate)),
      started_in_(fs::current_path()),
      judges_only_(options.has("judge")),
      keeps_going_(options.has("keep-going")) {
  if (const std::optional<std::string> runs = options.text("runs")) {
    gate_.runs = fs::absolute(*runs);
  }
}

void GateRunner::validate() const {
  const InFolder there(gate_.folder);
  const auto as_part_of = [](const std::string& name, const auto& check) {
    try {
      check();
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("in the gate file, for {}: {}", name, error.what()));
    }
  };
  for (const GateStep& step : gate_.steps) {
    as_part_of(step.name, [&] { options_in(nested_commands(), step.arguments); });
  }
  for (const Arm& arm : gate_.arms) {
    as_part_of(arm.name, [&] {
      const Options options = audit_options_of(arm);
      terms_in(options);
      if (!judges_only_ && arm.run.empty()) {
        Options offline = options;
        offline.values.erase("server-log");
        const LiveAudit live(replace_all(with_variables(arm.url), "{port}", "1"), offline, offline);
        plan_checks(judges_of(all_suites(live.audit.options.packs)),
                    audit_globs(options.all("only")));
        for (const auto& [name, value] : arm.env) {
          with_variables(value);
        }
      } else if (!arm.run.empty()) {
        SavedRun::load(arm.run);
      }
    });
  }
}

std::vector<std::string> GateRunner::ids() const {
  std::vector<std::string> ids;
  ids.reserve(gate_.steps.size() + gate_.arms.size());
  for (const GateStep& step : gate_.steps) {
    ids.push_back("step/" + step.name);
  }
  for (const Arm& arm : gate_.arms) {
    ids.push_back("arm/" + arm.name);
  }
  ids.emplace_back(arms_table_id);
  return ids;
}

Options GateRunner::audit_options_of(const Arm& arm) const {
  return options_in(nested_commands(), command_of(arm, "BASELINE", "URL", true));
}

void GateRunner::begin(const RunRecord& record) {
  const auto refuse_if_changed = [&](const std::string& id, const auto& definition) {
    if (record.observations.contains(id) && !is_current(record.observations.at(id), definition)) {
      throw UsageError(fmt::format(
          "cannot resume: {} has changed since it ran; restore it, or start with another --out",
          id));
    }
  };
  for (const GateStep& step : gate_.steps) {
    refuse_if_changed("step/" + step.name, step);
  }
  for (const Arm& arm : gate_.arms) {
    refuse_if_changed("arm/" + arm.name, arm);
  }
  for (const CheckRow& row : record.checks) {
    planned_.insert(row.id);
  }
  const InFolder there(gate_.folder);
  std::error_code problem;
  if (fs::create_directories(gate_.runs, problem); problem) {
    throw RunError(fmt::format("cannot make the folder {}: {}; give another with --runs",
                               gate_.runs, problem.message()));
  }
}

std::string GateRunner::path_of(const std::string& name, const std::string& ending) const {
  return fs::absolute(fs::path(gate_.runs) / (name + ending));
}

// Empty if the arm has none yet. A file is trusted only for an arm that is not part of this run.
std::string GateRunner::record_of(const Arm& arm, const Observations& observations) const {
  const std::string id = "arm/" + arm.name;
  std::string path = arm.run.empty() ? path_of(arm.name) : fs::absolute(arm.run).string();
  if (!planned_.contains(id)) {
    return fs::exists(path) ? path : "";
  }
  if (!observations.contains(id)) {
    return "";
  }
  // Another run may have used the folder since, so the file is written from what this one holds.
  path = started_in_ / fs::path(observations.at(id).at("path").text());
  if (const Json run = observations.at(id).at("run"); arm.run.empty() && !judges_only_) {
    write_file_atomically(path, run.dump_indented());
  }
  return path;
}

Words GateRunner::command_of(const Arm& arm, const std::string& baseline, const std::string& source,
                             bool is_live) const {
  const bool is_baseline = arm.role == Arm::Role::baseline;
  Words words = is_baseline ? Words{"audit", source} : Words{"compare", baseline, source};
  if (is_live) {
    append(words, gate_.audit_flags);
    append(words, arm.flags);
    append_pairs(words, "--sampler", arm.sampler);
  }
  append_pairs(words, "--expect", arm.expect);
  append_pairs(words, "--declare", arm.declare);
  const bool only_drifts = arm.role == Arm::Role::control && arm.knobs.empty();
  for (const std::string& glob : only_drifts ? Words{"drift/*"} : gate_.checks) {
    append(words, {"--only", is_baseline ? audit_globs({glob}).front() : glob});
  }
  if (is_baseline) {
    return words;
  }
  const Arm& first = gate_.arms.front();
  append(words, gate_.compare_flags);
  append_pairs(words, "--declare-baseline", first.declare);
  const double share = Terms().false_alarms / static_cast<double>(gate_.arms.size() - 1);
  append(words, {"--false-alarms", fmt::format("{}", share)});
  const bool both_are_launched = !arm.launch.empty() && !first.launch.empty();
  if (both_are_launched ? arm.server() != first.server() : expects_otherwise(arm, first)) {
    words.emplace_back("--must-differ");
  }
  if (keeps_going_) {
    words.emplace_back("--keep-going");
  }
  return words;
}

Json GateRunner::run_step(const GateStep& step) const {
  const std::string path = path_of(step.name, ".step.json");
  return stored_step(step, shown(path, started_in_),
                     judges_only_ ? to_json(load_record(path)) : run_nested(step.arguments, path));
}

Json GateRunner::saved_baseline(const Arm& arm, const std::string& path) const {
  const SavedRun saved = SavedRun::load(path);
  check_expected(saved.record.target, arm.expect);
  return stored_arm(arm, shown(path, started_in_), to_json(saved.record), false);
}

Json GateRunner::run_arm(const Arm& arm, const Observations& observations) {
  const bool is_live = arm.run.empty() && !judges_only_;
  const std::string saved = arm.run.empty() ? path_of(arm.name) : arm.run;
  if (arm.role == Arm::Role::baseline && !is_live) {
    return saved_baseline(arm, saved);
  }
  const Arm& first = gate_.arms.front();
  const std::string baseline = record_of(first, observations);
  if (baseline.empty() && arm.role != Arm::Role::baseline) {
    throw CheckError(
        fmt::format("the baseline has no run; make one first, with --arm {}", first.name));
  }
  if (is_live) {
    print_note(
        fmt::format("{}: {}", arm.name, arm.launch.empty() ? "testing it" : "starting its server"));
    const Options options = audit_options_of(arm);
    server_.serve(arm, path_of(arm.name, ".log"),
                  {options.text("proxy").value_or(""), options.text("ca-cert").value_or("")});
  }
  Words command = command_of(arm, baseline, is_live ? server_.url() : saved, is_live);
  if (is_live && !server_.log().empty()) {
    append(command, {"--server-log", server_.log()});
  }
  bool awaits_controls = false;
  for (const Arm* other = &first + 1; other < &arm && other->role == Arm::Role::control; ++other) {
    if (const std::string control = record_of(*other, observations); !control.empty()) {
      append(command, {"--control", control});
    } else {
      awaits_controls = awaits_controls || !planned_.contains("arm/" + other->name);
    }
  }
  const std::string path = path_of(arm.name, is_live ? ".json" : ".judged.json");
  return stored_arm(arm, shown(path, started_in_), run_nested(command, path), awaits_controls);
}

void GateRunner::observe_arm(const Arm& arm, Recorder& recorder) {
  const std::string id = "arm/" + arm.name;
  const Observations& observations = recorder.observations();
  const auto give_up = [&](const std::string& why) {
    const std::vector<std::string> output = server_.last_output();
    server_.stop();
    recorder.observe(attempt_key(id, observations),
                     [&] { return stored_attempt(arm, why, output); });
    throw CheckError(why);
  };
  const std::optional<std::string> failed = keeps_going_ ? std::nullopt : failed_step(observations);
  Json result;
  try {
    result = failed ? stored_skip(*failed + " has failed; --keep-going starts the servers anyway")
                    : run_arm(arm, observations);
  } catch (const RunError& error) {
    give_up(error.what());
  } catch (const UsageError& error) {
    give_up(error.what());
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
      if (id == "step/" + step.name) {
        recorder.observe(id, [&] { return run_step(step); });
      }
    } catch (const UsageError& error) {
      throw CheckError(error.what());
    }
  }
  Words names;
  for (const Arm& arm : gate_.arms) {
    names.push_back(arm.name);
    if (id == "arm/" + arm.name) {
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
