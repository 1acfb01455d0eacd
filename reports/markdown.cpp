#include "reports/markdown.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/findings.hpp"
#include "core/text.hpp"
#include "reports/conclusion.hpp"
#include "reports/escape.hpp"
#include "reports/formats.hpp"
#include "reports/tables.hpp"

namespace quantgate {
namespace {

constexpr size_t most_bytes = 60'000;
constexpr size_t longest_summary = 2000;

using Parts = std::vector<std::string>;

std::string folded(std::string_view label, const std::string& body) {
  return fmt::format("\n<details><summary>{}</summary>\n\n{}\n</details>\n", label, body);
}

std::string shouted(Verdict verdict) {
  std::string label(name_of(verdict));
  for (char& c : label) {
    c = static_cast<char>(c - 'a' + 'A');
  }
  return label;
}

void add_problems(const RunRecord& record, const std::string& place, Parts& parts) {
  for (const CheckRow& check : by_severity_and_cause(record.checks)) {
    if (is_problem(check)) {
      parts.push_back(fmt::format("\n### {} {}{}\n\n{}\n{}", shouted(check.judgement.verdict),
                                  markdown_code(check.id), place, markdown_finding(check.judgement),
                                  markdown_block(record.rerun_command(check), "sh")));
    }
  }
}

std::string list_of(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) {
    text += "- " + markdown_text(line) + '\n';
  }
  return text;
}

void add_the_rest(const RunRecord& record, Parts& parts) {
  const std::vector<std::string> warnings = warnings_of(record.checks);
  const std::vector<std::string> reaches = reaches_of(record.checks);
  std::string others;
  for (const CheckRow& check : record.checks) {
    const Judgement& judgement = check.judgement;
    if (!is_problem(check)) {
      others += fmt::format("| {} | {} | {} |\n", markdown_text(check.id),
                            name_of(judgement.verdict), markdown_text(judgement.summary));
    }
  }
  parts.push_back(warnings.empty() ? "" : "\n### Warnings\n\n" + list_of(warnings));
  if (is_shown_in_tables(record)) {
    parts.push_back(verdict_table(record.checks).as_markdown());
    const std::string faults = fault_table(record.checks);
    parts.push_back(faults.empty() ? "" : '\n' + markdown_block(trim(faults)));
  } else if (!others.empty()) {
    parts.push_back(
        folded("Other checks", "| Check | Verdict | Summary |\n|---|---|---|\n" + others));
  }
  parts.push_back(reaches.empty() ? "" : folded("The passes reach this far", list_of(reaches)));
  if (!record.target.empty()) {
    parts.push_back(folded("What was tested", markdown_block(settings_text(record.target))));
  }
}

}  // namespace

std::string markdown_finding(const Judgement& judgement) {
  std::string text = markdown_text(excerpt(judgement.summary, longest_summary)) + '\n';
  std::string facts;
  if (const std::string cause = cause_of(judgement); !cause.empty()) {
    facts += "- Cause: " + markdown_code(cause) + '\n';
  }
  for (const std::string& other : other_causes_of(judgement)) {
    facts += "- Also: " + markdown_code(other) + '\n';
  }
  for (const auto& [metric, value, bound] : broken_bounds(judgement)) {
    facts += fmt::format("- {} is **{:.4g}**, and its bound {:.4g}: {}\n", markdown_code(metric),
                         value, bound.limit, markdown_text(bound.source));
  }
  text += facts.empty() ? "" : '\n' + facts;
  for (const auto part : {&Evidence::table, &Evidence::forks, &Evidence::figure}) {
    const Lines lines = or_none(judgement.evidence.*part);
    text += lines.empty() ? "" : '\n' + markdown_block(join(lines, "\n"));
  }
  return text;
}

std::string settings_text(const Settings& settings) {
  std::string text;
  for (const auto& [name, setting] : settings) {
    text += fmt::format("{}: {}{}\n", printable(name), replace_all(setting.value, "\n", "\n    "),
                        setting.source.empty() ? " (declared)" : "");
  }
  return text;
}

std::string render_markdown(const RunRecord& record) {
  Parts parts = {arms_table(record).as_markdown()};
  const std::vector<NamedRun> runs = runs_within(record);
  // An arm's own checks say more than the gate's line about it.
  RunRecord outer = record;
  std::erase_if(outer.checks, [&](const CheckRow& check) {
    const auto run = std::ranges::find(runs, check.id, &NamedRun::name);
    if (run == runs.end() || !is_problem(check) ||
        std::ranges::none_of(run->record.checks, is_problem)) {
      return false;
    }
    add_problems(run->record, " in " + markdown_code(run->name), parts);
    return true;
  });
  add_problems(outer, "", parts);
  parts.push_back(score_table(record.checks).as_markdown());
  add_the_rest(outer, parts);

  const Conclusion conclusion(record);
  const std::string subject = subject_of(conclusion.subject);
  std::string text =
      fmt::format("## {}: quantgate {}\n\n**{}.**{}\n\n{}\n", shouted(record.verdict()),
                  markdown_text(excerpt(record.command, 40)), conclusion.answer,
                  subject.empty() ? "" : " Tested: " + markdown_text(subject),
                  markdown_text(excerpt(record.summary(), longest_summary)));
  if (record.error && *record.error != record.summary()) {
    text += "\nThe run stopped: " + markdown_text(excerpt(*record.error, longest_summary)) + '\n';
  }
  size_t left_out = 0;
  for (const std::string& part : parts) {
    const bool fits = text.size() + part.size() + 100 <= most_bytes;
    text += fits ? part : "";
    left_out += fits || part.empty() ? 0 : 1;
  }
  return left_out == 0
             ? text
             : fmt::format("{}\n{} left out for length. The HTML report has everything.\n", text,
                           count_of(left_out, "section is", "sections are"));
}

}  // namespace quantgate
