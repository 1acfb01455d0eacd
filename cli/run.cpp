#include "cli/run.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>

#include "cli/output.hpp"
#include "core/environment.hpp"
#include "core/errors.hpp"
#include "core/interrupt.hpp"
#include "core/text.hpp"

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

}  // namespace

std::vector<Flag> with_record_flags(std::vector<Flag> own) {
  using Takes = Flag::Takes;
  own.insert(
      own.end(),
      {{"--only", "GLOB", "Run only the checks whose ids match; repeatable", Takes::repeated_value},
       {"--out", "FILE", "The run record (default: in ~/.local/state/quantgate)"},
       {"--expect-failures", "FILE", "Faults to live with, as lines of CHECK [CAUSE]: REASON"},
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

Run::Run(const std::string& command, Invocation invocation) : style_(take_style(invocation.given)) {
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
  record_.checks = plan_checks(checks, options().all("only"), usual);
  if (const std::optional<std::string> path = options().text("expect-failures")) {
    record_.expected_failures = load_expected_failures(*path, checks);
  }
}

int Run::conclude(const std::vector<Check>& checks, Observations observations) {
  record_.options.values.erase("seed");  // nothing was drawn
  plan(checks, {});
  record_.observations = std::move(observations);
  for (CheckRow& row : record_.checks) {
    row.observed_in_full = true;
  }
  judge_record(record_, checks);
  file_->finish(record_);
  report();
  return exit_code(record_.verdict());
}

int Run::execute(Job job) {
  if (record_.checks.empty()) {
    plan(job.checks, job.usual);
  }
  job.connect = [connect = job.connect, declared = options().pairs("declare", "kv_dtype=fp8")] {
    return with_declared(connect(), declared);
  };
  catch_interrupts();
  {
    ProgressLine line;
    run_job(job, record_, *file_, [&](const Progress& progress) {
      line.show(progress, job.seconds_left ? job.seconds_left() : std::nullopt);
    });
  }
  report();
  return exit_code(record_.verdict());
}

void Run::report() const {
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
  if (record_.error) {
    print_error(*record_.error);
  }
}

}  // namespace quantgate
