#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "core/findings.hpp"
#include "core/flag_table.hpp"
#include "core/text.hpp"
#include "reports/conclusion.hpp"
#include "reports/remedies.hpp"

namespace quantgate {
namespace {

// The flags that reach and describe the server, and none that chooses or sizes a check.
Options for_the_same_server(const RunRecord& record) {
  Options options = record.options;
  for (const Flag& flag : flags_of("audit")) {
    if (flag.is(Flag::fixed | Flag::transient) || !flag.checks.empty()) {
      options.erase(flag);
    }
  }
  options.erase(flag::only);
  options.erase(flag::expect_failures);
  return options;
}

std::optional<NextCommand> by_the_reference(const RunRecord& record) {
  const auto model = record.environment.find(served_model_key);
  if (model == record.environment.end() || record.options.has(flag::reference)) {
    return std::nullopt;
  }
  Options options = for_the_same_server(record);
  options.set(flag::only, "reference/*");
  options.set(flag::reference, model->second);
  // The twin needs the formats, which often only the log tells.
  options.set(flag::server_log, options[flag::server_log].value_or(flag::log_to_be_found));
  if (const auto python = record.environment.find(server_python_key);
      python != record.environment.end()) {
    options.set(flag::reference_python, python->second);
  }
  return NextCommand{"to hold the server to a forward pass of its own weights",
                     options.command_line("audit")};
}

// What it writes goes into the working folder, named after the record.
NextCommand by_a_report(const RunRecord& record, const char* purpose, const char* flags,
                        const char* ending) {
  const std::string name = std::filesystem::path(record.path).stem().string() + ending;
  return {purpose, record.path.empty()
                       ? ""
                       : fmt::format("quantgate report {} {}--out {}", shell_quote(record.path),
                                     flags, shell_quote("./" + name))};
}

NextCommand by_the_page(const RunRecord& record) {
  return by_a_report(record, "for a page of the evidence", "", ".html");
}

NextCommand after_a_problem(const RunRecord& record, const CheckRow& check) {
  const Judgement& judgement = check.judgement;
  if (judgement.verdict == Verdict::error) {
    return {"once that is mended", record.rerun_command(check)};
  }
  const std::optional<NextCommand> reference = by_the_reference(record);
  if (judgement.verdict == Verdict::fail) {
    if (reference && remedy_for(cause_of(judgement)).is_a_symptom) {
      return *reference;
    }
    const bool is_about_files = record.command == "scan" || record.command == "checkpoint";
    return is_about_files
               ? by_the_page(record)
               : by_a_report(record, "to write the bug report", "--format bug-report ", "-bug");
  }
  if (record.command == "audit" && judgement.summary.find("another --seed") != std::string::npos) {
    RunRecord redrawn{.command = record.command, .options = record.options};
    redrawn.options.set(flag::seed, std::to_string(static_cast<uint32_t>(record.seed) + 1U));
    return {"to try that check on other prompts", redrawn.rerun_command(check)};
  }
  return reference.value_or(by_the_page(record));
}

}  // namespace

NextCommand next_step(const RunRecord& record) {
  if (record.partial() && record.verdict() != Verdict::fail && !record.path.empty()) {
    return {record.verdict() == Verdict::error ? "to finish the run once that is mended"
                                               : "to finish the run",
            fmt::format("quantgate {} --resume {}", record.command, shell_quote(record.path))};
  }
  const std::vector<CheckRow> checks = by_severity(record.checks);
  if (const auto worst = std::ranges::find_if(checks, is_problem); worst != checks.end()) {
    return after_a_problem(record, *worst);
  }
  if (const std::optional<NextCommand> reference = by_the_reference(record)) {
    return *reference;
  }
  if (record.command == "audit" && record.options[flag::profile].value_or("quick") == "quick" &&
      !record.options.has(flag::only)) {
    Options options = for_the_same_server(record);
    options.set(flag::profile, "standard");
    return {"to test the whole context, long answers and more load", options.command_line("audit")};
  }
  return by_the_page(record);
}

}  // namespace quantgate
