#include "cli/command.hpp"
#include "commands/common/output.hpp"
#include "commands/common/report_files.hpp"
#include "core/errors.hpp"
#include "gate/regrade.hpp"

namespace quantgate {
namespace {

void refuse_mismatched_flags(const Options& given) {
  const bool is_a_bug_report = given.text("format") == "bug-report";
  if (given.has("json") && (given.has("format") || given.has("out"))) {
    throw UsageError("--json prints the record itself; drop it, or drop --format and --out");
  }
  if (is_a_bug_report && !given.has("out")) {
    throw UsageError("a bug report is a folder; name a new one with --out");
  }
  if (given.has("only") && !is_a_bug_report) {
    throw UsageError("--only chooses the failure of a bug report; add --format bug-report");
  }
}

int report(const Invocation& invocation) {
  const Options& given = invocation.given;
  const std::optional<std::string> path = given.text("run");
  if (!path) {
    throw UsageError("report needs a run record; give a file that --out wrote");
  }
  refuse_mismatched_flags(given);
  RunRecord record = load_record(*path);
  if (given.has("regrade")) {
    record = regrade(std::move(record));
  }
  const std::string format = given.text("format").value_or("");
  const Style style = style_in(given);
  if (const std::optional<std::string> out = given.text("out")) {
    refuse_overlap(inputs_of("report", given), {{*out, "the report"}});
    if (!ReportFile(format, *out)
             .write(record, style == Style::verbose, given.text("only").value_or("*"))) {
      throw UsageError(
          given.has("only")
              ? "--only matches no failed check; `quantgate report` lists them"
              : "no check failed, so there is no bug to report; give a run that failed");
    }
    print_note("report: " + *out);
  } else if (format.empty() || format == "terminal") {
    print_record(record, style);
  } else {
    print_result(render_report(format, record, false));
  }
  return exit_code(record.verdict());
}

}  // namespace

Command report_command() {
  return {"report",
          "Show a saved run in any format, and exit as it did",
          {"quantgate report run.json", "quantgate report run.json --out run.html",
           "quantgate report run.json --format markdown >> \"$GITHUB_STEP_SUMMARY\"",
           "quantgate report run.json --format bug-report --out bug",
           "quantgate report run.json --regrade --json"},
          report,
          {{"--format", report_formats}}};
}

}  // namespace quantgate
