#include "commands/common/run.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "commands/common/local_server.hpp"
#include "commands/common/output.hpp"
#include "commands/common/secret_flags.hpp"
#include "commands/common/version.hpp"
#include "core/environment.hpp"
#include "core/errors.hpp"
#include "core/flag_table.hpp"
#include "core/interrupt.hpp"
#include "core/requested_checks.hpp"
#include "core/text.hpp"
#include "gate/migration.hpp"
#include "runners/secrets/redaction.hpp"

namespace quantgate {
namespace {

// A run is kept even when nobody asked: the one that finds the fault may not find it twice.
std::string default_path(const std::string& command) {
  const std::string name =
      fmt::format("{}-{}-{}.json", command, replace_all(utc_now(), ":", ""), getpid());
  if (const std::string state = state_folder(); !state.empty()) {
    std::error_code unwritable;
    std::filesystem::create_directories(state, unwritable);
    if (access(state.c_str(), W_OK) == 0) {
      return state + "/" + name;
    }
  }
  return std::filesystem::temp_directory_path() / ("quantgate-" + name);
}

std::string path_to_resume(const std::string& named, const std::optional<std::string>& out) {
  if (named.empty() && !out) {
    throw UsageError("--resume needs the run's file; give --resume FILE, or --out FILE with it");
  }
  if (!named.empty() && out && named != *out) {
    throw UsageError(
        "--resume and --out name different files, and a run is finished in place; "
        "give one of them, and put the URL first");
  }
  return out.value_or(named);
}

// None if it is anything else.
std::optional<RunRecord> record_at(const std::string& path) {
  try {
    return load_record(path);
  } catch (const UsageError&) {
    return std::nullopt;
  }
}

}  // namespace

std::string why_unfinished(const RunRecord& record) {
  for (const CheckRow& row : record.checks) {
    if (row.error && !record.error) {
      return row.id + ": " + *row.error;
    }
  }
  return record.error.value_or("it was interrupted");
}

Run::Run(const std::string& command, const Invocation& typed)
    : typed_(typed.given),
      time_to_shrink_(typed_[flag::shrink].value_or(60)),
      reports_(report_files(typed_)) {
  Invocation invocation = with_secrets_hidden(command, typed);
  if (invocation.arguments.empty()) {
    invocation.arguments = invocation.given.words(command);
  }
  for (const Flag& flag : flags_of(command)) {
    if (flag.is(Flag::transient)) {
      invocation.given.erase(flag);
    }
  }
  const std::optional<std::string> out = typed_[flag::out];
  if (const std::optional<std::string> named = typed_[flag::resume]) {
    file_ = std::make_unique<RunFile>(path_to_resume(*named, out));
    resume(command, invocation.given);
  } else {
    file_ = std::make_unique<RunFile>(out ? *out : default_path(command));
    start(command, invocation);
  }
  check_files({}, {});
}

Options Run::options_with_secrets() const {
  return with_secrets_typed(record_.command, options(), typed_);
}

void Run::note(const std::string& name, const std::string& value) {
  if (!value.empty()) {
    record_.environment[name] = without_secrets(value);
  }
}

void Run::forget_seed() {
  record_.options.erase(flag::seed);
}

void Run::check_files(std::vector<NamedFile> inputs, std::vector<NamedFile> outputs) const {
  std::ranges::copy(inputs_of(record_.command, options()), std::back_inserter(inputs));
  outputs.insert(outputs.end(), {{path(), "the record"}, {path() + ".journal", "its journal"}});
  for (const ReportFile& report : reports_) {
    outputs.push_back({report.path(), "a report"});
  }
  refuse_overlap(inputs, outputs);
}

void Run::tie_to(const Digests& digests) {
  if (const std::string changed = first_change(record_.made_from, digests); !changed.empty()) {
    throw UsageError(fmt::format(
        "cannot resume: {} has changed since the run began; restore it, or start a run with "
        "another --out",
        changed));
  }
  if (record_.checks.empty() || record_.partial()) {
    record_.made_from.insert(digests.begin(), digests.end());
  }
}

void Run::tie_to_server(const std::string& url) {
  if (record_.observations.by_key.empty()) {
    record_.made_from.erase(launch_key);  // no result came of the earlier one
  }
  // A gate ties its arms itself.
  if (!record_.made_from.contains(gate_command_key) &&
      (record_.checks.empty() || record_.partial())) {
    tie_to(digest_of_launch(ServerUrl(url)));
  }
}

void Run::set_aside_earlier(std::vector<std::string> paths) {
  if (std::exchange(replaces_its_file_, false)) {
    paths.insert(paths.begin(), path());
  }
  std::vector<std::string> names;
  for (const std::string& path : paths) {
    const std::optional<RunRecord> earlier = record_at(path);
    try {
      if (earlier && earlier->partial() && earlier->observations.by_key.empty()) {
        std::filesystem::remove(path);
      } else if (const std::string name = set_aside(path); !name.empty()) {
        names.push_back(std::filesystem::proximate(name));
        if (earlier) {
          replaced_records_.push_back(std::filesystem::absolute(name));
        }
      }
    } catch (const std::system_error& error) {
      throw UsageError(fmt::format("cannot move the earlier {} aside: {}; write to another folder",
                                   path, error.code().message()));
    }
  }
  if (!names.empty()) {
    print_note(fmt::format("note: what this run replaces is kept as {}{}", join(names, ", "),
                           replaced_records_.empty() ? "" : ", unless the run passes"));
  }
}

void Run::start(const std::string& command, const Invocation& invocation) {
  file_->claim_for_new_run();
  record_ = {.command = command,
             .arguments = invocation.arguments,
             .options = invocation.given,
             .seed = invocation.given[flag::seed].value_or(1),
             .tool_version = tool_version(),
             .started_at = utc_now(),
             .environment = describe_machine(),
             .made_from = digests_of_inputs(command, invocation.given)};
  record_.made_from.insert(invocation.made_from.begin(), invocation.made_from.end());
  replaces_its_file_ = true;
  if (!build_commit().empty()) {
    record_.environment["quantgate_commit"] = build_commit();
  }
  if (!options().has(flag::seed)) {
    record_.options.set(flag::seed, std::to_string(record_.seed));
  }
}

void Run::resume(const std::string& command, const Options& given) {
  record_ = migrated(file_->earlier_run());
  const auto refuse = [&](const std::string& what) {
    return UsageError(
        fmt::format("cannot resume with another {}: the run in {} is `{}`; repeat "
                    "that, or start a run with another --out",
                    what, file_->path(), options().command_line(record_.command)));
  };
  if (record_.command != command) {
    throw refuse("command");
  }
  for (const Flag& flag : flags_of(command)) {
    if (!given.has(flag)) {
      continue;
    }
    if ((!options().has(flag) || given.all(flag) != options().all(flag)) &&
        !flag.is(Flag::changes_on_resume)) {
      throw refuse(flag.name == flag::url.name ? "URL" : flag.name);
    }
    record_.options.set_all(flag, given.all(flag));
  }
  tie_to(digests_of_inputs(command, options()));
  if (record_.partial()) {
    record_.resumed_at.push_back(utc_now());
  }
}

void Run::plan(const std::vector<Check>& checks, const std::vector<std::string>& usual) {
  if (!record_.checks.empty()) {
    return;
  }
  record_.checks = keeps_every_check_ ? plan_checks(checks, {})
                                      : requested_checks(record_.command, options(), checks, usual);
  if (const std::optional<std::string> path = options()[flag::expect_failures]) {
    record_.expected_failures = load_expected_failures(*path, checks);
  }
}

RunRecord Run::conclude(const std::vector<Check>& checks, Observations observations,
                        Settings target, int64_t seed) {
  record_.target = without_secrets(std::move(target));
  record_.seed = seed;
  forget_seed();  // nothing was drawn
  plan(checks);
  record_.observations = std::move(observations);
  for (CheckRow& row : record_.checks) {
    row.observed_in_full = true;
  }
  judge_record(record_, checks);
  set_aside_earlier();
  file_->finish(record_);
  return finish();
}

RunRecord Run::execute(Job job, const Shrinker& shrink) {
  plan(job.checks, job.usual);
  bool is_connected = false;
  job.connect = [&, connect = job.connect, declared = options()[flag::declare]] {
    Settings target = with_declared(without_secrets(connect()), declared);
    is_connected = true;
    return target;
  };
  std::ranges::for_each(reports_, &ReportFile::clear_the_way);
  set_aside_earlier();
  catch_interrupts();
  {
    ProgressLine line;
    run_job(job, record_, *file_, [&](const Progress& progress) {
      line.show(progress, job.seconds_left ? job.seconds_left() : std::nullopt);
    });
  }
  if (shrink && is_connected) {
    shrink_failures(shrink);
  }
  return finish();
}

// The record is whole and saved before this begins, so nothing here can lose it.
void Run::shrink_failures(const Shrinker& shrink) {
  const Shrinker announced = [&](const RunRecord& record, const CheckRow& check,
                                 ShrinkDeadline deadline) {
    std::optional<Reproduction> found = shrink(record, check, deadline);
    if (found && found->failures > 0) {
      print_note(fmt::format("the smallest case of {} is {}", check.id, found->smallest));
    }
    return found;
  };
  try {
    if (time_to_shrink_.count() > 0 && add_reproductions(record_, announced, time_to_shrink_)) {
      file_->finish(record_);
    }
  } catch (const RunError& error) {
    print_note(fmt::format("the record lacks the smallest cases: {}", error.what()));
  }
}

RunRecord Run::finish() {
  for (const std::string& earlier : replaced_records_) {
    if (std::error_code ignored; exit_code(record_.verdict()) == 0) {
      std::filesystem::remove(earlier, ignored);
    }
  }
  record_.path = path();
  return std::move(record_);
}

}  // namespace quantgate
