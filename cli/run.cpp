#include "cli/run.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "cli/output.hpp"
#include "cli/version.hpp"
#include "core/environment.hpp"
#include "core/errors.hpp"
#include "core/interrupt.hpp"
#include "core/text.hpp"
#include "runners/redaction.hpp"

namespace quantgate {
namespace {

std::optional<std::string> take(Options& options, const std::string& name) {
  std::optional<std::string> value = options.text(name);
  options.values.erase(name);
  return value;
}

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

// These change how the server is reached, not what it is asked.
bool may_change_on_resume(const std::string& option) {
  return option == "timeout" || option == "api-key-env" || option == "header" ||
         option == "proxy" || option == "ca-cert";
}

// No report may take the place of the record, of an input, or of another report.
std::vector<ReportFile> take_reports(Options& options) {
  const std::vector<std::string> wanted = options.all("report");
  options.values.erase("report");
  std::vector<std::string> kept;
  for (const char* flag : {"out", "resume", "files", "control", "pack", "request", "server-log",
                           "expect-failures", "replay"}) {
    std::ranges::copy(options.all(flag), std::back_inserter(kept));
  }
  std::vector<ReportFile> reports;
  for (const std::string& value : wanted) {
    reports.push_back(ReportFile::from_flag(value, kept));
    kept.push_back(reports.back().path());
  }
  return reports;
}

// The flags that hold free text or a command.
void hide_unnamed_secrets(Invocation& invocation) {
  for (const char* flag : {"declare", "declare-baseline", "backend", "writer", "python"}) {
    for (const std::string& value : invocation.given.all(flag)) {
      const std::string safe = without_secrets(value);
      std::ranges::replace(invocation.given.values[flag], value, safe);
      for (std::string& argument : invocation.arguments) {
        argument = replace_all(argument, value, safe);
      }
    }
  }
}

}  // namespace

std::vector<Flag> with_record_flags(std::vector<Flag> own) {
  using Takes = Flag::Takes;
  own.insert(
      own.end(),
      {{"--only", "GLOB", "Run only the checks whose ids match; repeatable", Takes::repeated_value},
       {"--out", "FILE", "The run record (default: in ~/.local/state/quantgate)"},
       {"--expect-failures", "FILE", "Faults to live with, as lines of CHECK [CAUSE]: REASON"},
       {"--report", "[FORMAT=]FILE",
        "Also write a .xml, .md, .html or .txt report, or bug-report=FOLDER; repeatable",
        Takes::repeated_value},
       {"--verbose", "", "List every check, in place of tables", Takes::nothing},
       {"--json", "", "Print the run record, and nothing else, on stdout", Takes::nothing}});
  return own;
}

std::vector<Flag> with_run_flags(std::vector<Flag> own) {
  using Takes = Flag::Takes;
  own.insert(
      own.end(),
      {{"--seed", "N", "Seed of every input (default 1)", Takes::value, {{0, UINT32_MAX}}},
       {"--declare", "KEY=VALUE", "Record a setting that cannot be observed; repeatable",
        Takes::repeated_value},
       {"--resume", "[FILE]", "Finish the run in FILE, or in --out", Takes::optional_value}});
  return with_record_flags(std::move(own));
}

std::vector<Flag> with_shrink_flag(std::vector<Flag> own) {
  own.push_back({"--shrink",
                 "SECONDS",
                 "Time to spend making failures small, for a bug report (default 60; 0 for none)",
                 Flag::Takes::value,
                 {{0, 86400}}});
  return own;
}

void refuse_to_overwrite(const Options& options, const std::string& input) {
  for (const std::string& path : options.all(input)) {
    std::error_code missing;
    if (std::filesystem::equivalent(path, options.text("out").value_or(""), missing)) {
      throw UsageError("--out " + path + " is also a file to read; give the record another name");
    }
  }
}

std::string why_unfinished(const RunRecord& record) {
  for (const CheckRow& row : record.checks) {
    if (row.error && !record.error) {
      return row.id + ": " + *row.error;
    }
  }
  return record.error.value_or("it was interrupted");
}

Run::Run(const std::string& command, Invocation invocation)
    : style_(take_style(invocation.given)),
      is_nested_(invocation.is_nested),
      time_to_shrink_(invocation.given.integer("shrink").value_or(60)),
      reports_(take_reports(invocation.given)) {
  invocation.given.values.erase("shrink");
  hide_unnamed_secrets(invocation);
  const std::optional<std::string> out = take(invocation.given, "out");
  if (const std::optional<std::string> named = take(invocation.given, "resume")) {
    file_ = std::make_unique<RunFile>(path_to_resume(*named, out));
    resume(command, invocation.given);
  } else {
    file_ = std::make_unique<RunFile>(out ? *out : default_path(command));
    start(command, invocation);
  }
}

void Run::start(const std::string& command, const Invocation& invocation) {
  file_->claim_for_new_run();
  record_ = {.command = command,
             .arguments = invocation.arguments,
             .options = invocation.given,
             .seed = invocation.given.integer("seed").value_or(1),
             .tool_version = tool_version(),
             .started_at = utc_now(),
             .environment = describe_machine()};
  if (!build_commit().empty()) {
    record_.environment["quantgate_commit"] = build_commit();
  }
  record_.options.values.try_emplace("seed", std::vector{std::to_string(record_.seed)});
}

void Run::resume(const std::string& command, const Options& given) {
  record_ = file_->earlier_run();
  const auto refuse = [&](const std::string& what) {
    return UsageError(
        fmt::format("cannot resume with another {}: the run in {} is `{}`; repeat "
                    "that, or start a run with another --out",
                    what, file_->path(), options().command_line(record_.command)));
  };
  if (record_.command != command) {
    throw refuse("command");
  }
  for (const auto& [name, values] : given.values) {
    if ((!options().has(name) || values != options().all(name)) && !may_change_on_resume(name)) {
      const std::string word = name == "url" ? "URL" : name;
      throw refuse(Options::is_positional(name) ? word : "--" + name);
    }
    record_.options.values[name] = values;
  }
  if (record_.partial()) {
    record_.resumed_at.push_back(utc_now());
  }
}

void Run::plan(const std::vector<Check>& checks, const std::vector<std::string>& usual) {
  record_.checks = plan_checks(
      checks, keeps_every_check_ ? std::vector<std::string>() : options().all("only"), usual);
  if (const std::optional<std::string> path = options().text("expect-failures")) {
    record_.expected_failures = load_expected_failures(*path, checks);
  }
}

int Run::conclude(const std::vector<Check>& checks, Observations observations, Settings target,
                  int64_t seed) {
  record_.target = without_secrets(std::move(target));
  record_.seed = seed;
  forget_seed();  // nothing was drawn
  plan(checks, {});
  record_.observations = std::move(observations);
  for (CheckRow& row : record_.checks) {
    row.observed_in_full = true;
  }
  judge_record(record_, checks);
  file_->finish(record_);
  return report();
}

int Run::execute(Job job, const Shrinker& shrink) {
  if (record_.checks.empty()) {
    plan(job.checks, job.usual);
  }
  bool is_connected = false;
  job.connect = [&, connect = job.connect, declared = options().pairs("declare", "kv_dtype=fp8")] {
    Settings target = with_declared(without_secrets(connect()), declared);
    is_connected = true;
    return target;
  };
  std::ranges::for_each(reports_, &ReportFile::discard_old);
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
  return report();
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

int Run::report() const {
  Verdict outcome = record_.verdict();
  if (is_nested_) {
    return exit_code(outcome);
  }
  // These come first, since a closed stdout ends the command.
  std::vector<std::string> notes;
  for (const ReportFile& file : reports_) {
    try {
      notes.push_back(file.write(record_, style_ == Style::verbose)
                          ? "report: " + file.path()
                          : "no check failed, so there is no bug report");
    } catch (const RunError& error) {
      notes.push_back(
          fmt::format("error: {}, and run `quantgate report` on the record", error.what()));
      outcome = std::max(outcome, Verdict::error);
    }
  }
  // A run that an error stopped before it saw anything has only that error to tell.
  const bool has_results = !record_.error || !record_.observations.by_key.empty();
  if (has_results || style_ == Style::json) {
    print_record(record_, style_);
  }
  if (has_results && record_.partial()) {
    print_note(fmt::format("partial run; finish it with: quantgate {} --resume {}", record_.command,
                           shell_quote(file_->path())));
  } else if (has_results) {
    print_note("run record: " + file_->path());
  }
  std::ranges::for_each(notes, print_note);
  if (record_.error) {
    print_error(*record_.error);
  }
  return exit_code(outcome);
}

}  // namespace quantgate
