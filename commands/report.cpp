#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "commands/commands.hpp"
#include "commands/common/output.hpp"
#include "commands/common/report_files.hpp"
#include "core/errors.hpp"
#include "core/flag_table.hpp"
#include "core/text.hpp"
#include "gate/migration.hpp"
#include "gate/regrade.hpp"

namespace quantgate {
namespace {

void refuse_mismatched_flags(const Options& given) {
  const bool is_a_bug_report = given[flag::report_format] == "bug-report";
  if (given[flag::json] && (given.has(flag::report_format) || given.has(flag::report_out))) {
    throw UsageError("--json prints the record itself; drop it, or drop --format and --out");
  }
  if (is_a_bug_report && !given.has(flag::report_out)) {
    throw UsageError("a bug report is a folder; name a new one with --out");
  }
  if (given.has(flag::report_only) && !is_a_bug_report) {
    throw UsageError("--only chooses the failure of a bug report; add --format bug-report");
  }
}

}  // namespace

RunRecord commands::report(const Options& given) {
  const std::optional<std::string> path = given[flag::record];
  if (!path) {
    throw UsageError("report needs a run record; give a file that --out wrote");
  }
  refuse_mismatched_flags(given);
  RunRecord record = open_record(*path);
  if (given[flag::regrade]) {
    record = regrade(std::move(record));
  }
  // What is advised would read it again, which a pipe does not allow.
  if (std::error_code unreadable; std::filesystem::is_regular_file(*path, unreadable)) {
    record.path = *path;
  }
  const std::string format = given.one_of(flag::report_format, report_formats).value_or("");
  const Style style = style_in(given);
  if (const std::optional<std::string> out = given[flag::report_out]) {
    refuse_overlap(inputs_of("report", given), {{*out, "the report"}});
    if (!ReportFile(format, *out).write(record, given, given[flag::report_only].value_or("*"))) {
      throw UsageError(
          given.has(flag::report_only)
              ? "--only matches no failed check; `quantgate report` lists them"
              : "no check failed, so there is no bug to report; give a run that failed");
    }
    print_note("report: " + *out);
  } else if (format.empty() || format == "terminal") {
    print_record(record, style);
  } else {
    print_result(render_report(format, record, false));
  }
  return record;
}

int commands::run_and_report(const std::function<RunRecord(const Invocation&)>& command,
                             const Invocation& invocation) {
  const std::vector<ReportFile> reports = report_files(invocation.given);
  const Style style = style_in(invocation.given);
  const RunRecord record = command(invocation);
  Verdict outcome = record.verdict();
  // These come first, since a closed stdout ends the command.
  std::vector<std::string> notes;
  for (const ReportFile& file : reports) {
    try {
      notes.push_back(file.write(record, invocation.given)
                          ? "report: " + file.path()
                          : "no check failed, so there is no bug report");
    } catch (const RunError& error) {
      notes.push_back(
          fmt::format("error: {}, and run `quantgate report` on the record", error.what()));
      outcome = std::max(outcome, Verdict::error);
    }
  }
  // A run that an error stopped before it saw anything has only that error to tell.
  const bool has_results = !record.error || !record.observations.by_key.empty();
  if (has_results || style == Style::json) {
    print_record(record, style);
  }
  if (has_results && record.partial()) {
    print_note(fmt::format("partial run; finish it with: quantgate {} --resume {}", record.command,
                           shell_quote(record.path)));
  } else if (has_results) {
    print_note("run record: " + record.path);
  }
  std::ranges::for_each(notes, print_note);
  if (record.error) {
    print_error(*record.error);
  }
  return exit_code(outcome);
}

}  // namespace quantgate
