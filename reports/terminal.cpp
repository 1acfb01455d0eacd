#include "reports/terminal.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <sstream>

#include "core/findings.hpp"
#include "core/text.hpp"
#include "reports/conclusion.hpp"
#include "reports/escape.hpp"
#include "reports/tables.hpp"

namespace quantgate {
namespace {

constexpr size_t width = 80;
constexpr size_t most_passes_listed = 40;
constexpr std::string_view detail_indent = "      ";

// `start` is already on the first line, and takes `start_width` columns.
std::string wrap(std::string start, size_t start_width, std::string_view text,
                 std::string_view indent) {
  std::istringstream words(printable(text));
  size_t column = start_width;
  bool first = true;
  for (std::string word; std::getline(words, word, ' '); first = false) {
    if (!first && column + 1 + word.size() > width) {
      start.append("\n").append(indent);
      column = indent.size();
    } else if (!first) {
      start += ' ';
      ++column;
    }
    start += word;
    column += word.size();
  }
  return start + '\n';
}

std::string paragraph(std::string_view text, std::string_view indent) {
  return wrap(std::string(indent), indent.size(), text, indent);
}

std::string_view colour_of(Verdict verdict) {
  switch (verdict) {
    case Verdict::pass:
      return "32";
    case Verdict::fail:
    case Verdict::error:
      return "1;31";
    case Verdict::inconclusive:
      return "33";
    default:
      return "2";
  }
}

std::string headed(Verdict verdict, std::string_view text, bool colour) {
  std::string label(name_of(verdict));
  std::transform(label.begin(), label.end(), label.begin(),
                 [](unsigned char c) { return static_cast<char>(std::toupper(c)); });
  const std::string shown =
      colour ? fmt::format("\x1b[{}m{}\x1b[0m", colour_of(verdict), label) : label;
  return wrap(shown + "  ", label.size() + 2, text, detail_indent);
}

std::string describe_target(const RunRecord& record, bool verbose) {
  std::string text;
  std::vector<std::string> unknown;
  for (const auto& [name, setting] : record.target) {
    const std::vector<std::string_view> lines = lines_of(setting.value);
    const std::string source = verbose ? " (" + setting.source + ")" : "";
    if (!setting.known()) {
      unknown.push_back(name);
    } else if (lines.size() > 1 && !verbose) {
      text += fmt::format("{}{}: {} lines, which --verbose shows\n", detail_indent, printable(name),
                          lines.size());
    } else {
      for (const std::string_view line :
           lines.empty() ? std::vector<std::string_view>{""} : lines) {
        text += fmt::format("{}{}: {}{}\n", detail_indent, printable(name), printable(line),
                            setting.source.empty() ? " (declared)" : printable(source));
      }
    }
  }
  return text +
         (unknown.empty() ? "" : paragraph("unknown: " + join(unknown, ", "), detail_indent));
}

std::string describe_broken_bounds(const Judgement& judgement) {
  std::map<std::string, std::vector<std::string>> by_source;
  for (const auto& [metric, value, bound] : broken_bounds(judgement)) {
    by_source[bound.source].push_back(
        fmt::format("{} {:.4g} (bound {:.4g})", metric, value, bound.limit));
  }
  std::string text;
  for (const auto& [source, values] : by_source) {
    text += paragraph(join(values, ", "), detail_indent);
    text += paragraph("bound: " + source, detail_indent);
  }
  return text;
}

// A table is shown whatever the verdict.
std::string describe_table(const Judgement& judgement, bool verbose) {
  const Lines lines = or_none(judgement.evidence.table);
  const size_t shown = verbose ? lines.size() : std::min<size_t>(lines.size(), 9);
  std::string text;
  for (size_t i = 0; i < shown; ++i) {
    text += fmt::format("{}  {}\n", detail_indent, printable(lines[i]));
  }
  return shown == lines.size()
             ? text
             : fmt::format("{}{}  --verbose lists the rest\n", text, detail_indent);
}

std::string describe_problem(const RunRecord& record, const CheckRow& check, bool colour,
                             bool verbose) {
  const Judgement& judgement = check.judgement;
  std::string text = '\n' + headed(judgement.verdict, check.id, colour);
  text += paragraph(judgement.summary, detail_indent);
  if (const std::string cause = cause_of(judgement); !cause.empty()) {
    text += paragraph("cause: " + cause, detail_indent);
  }
  if (const std::vector<std::string> others = other_causes_of(judgement); !others.empty()) {
    text += paragraph("other causes: " + join(others, ", "), detail_indent);
  }
  text += describe_broken_bounds(judgement) + describe_table(judgement, verbose);
  for (const std::string& line : or_none(judgement.evidence.forks)) {
    text += paragraph(line, detail_indent);
  }
  for (const std::string& line : or_none(judgement.evidence.figure)) {
    text += fmt::format("{}  {}\n", detail_indent, printable(line));
  }
  if (const std::optional<std::string>& saved = judgement.evidence.saved_case) {
    text += fmt::format("{}replay: {}\n", detail_indent, printable(record.replay_command(*saved)));
  }
  return text + fmt::format("{}rerun: {}\n", detail_indent, printable(record.rerun_command(check)));
}

std::string describe_list(const std::string& title, const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) {
    text += wrap("  - ", 4, line, "    ");
  }
  return text.empty() ? "" : fmt::format("\n{}:\n{}", title, text);
}

// One line for each reason.
std::string describe_skips(const std::vector<CheckRow>& checks) {
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const CheckRow& check : checks) {
    if (check.judgement.verdict == Verdict::skipped) {
      by_reason[check.judgement.summary].push_back(check.id);
    }
  }
  std::string text = by_reason.empty() ? "" : "\nSkipped:\n";
  for (const auto& [reason, ids] : by_reason) {
    text +=
        wrap("  - ", 4,
             fmt::format("{}{}: {}", ids[0],
                         ids.size() > 1 ? fmt::format(" and {} more", ids.size() - 1) : "", reason),
             "    ");
  }
  return text;
}

// Two lines at most.
std::string briefly(const std::string& label, const std::string& text) {
  std::string lines = paragraph(label + text, detail_indent);
  for (size_t room = 2 * width; std::ranges::count(lines, '\n') > 2; room -= 4) {
    lines = paragraph(label + excerpt(text, room), detail_indent);
  }
  return text.empty() ? "" : lines;
}

// Nine lines at most, so that with the record's path they are ten.
std::string describe_conclusion(const RunRecord& record, bool colour) {
  if (record.command != "audit" && record.command != "compare" && record.command != "gate") {
    return "";
  }
  const Conclusion conclusion(record);
  const NextCommand& next = conclusion.next;
  const std::string cause = conclusion.cause.empty() ? "" : conclusion.cause + ", in ";
  return '\n' + headed(record.verdict(), conclusion.answer + '.', colour) +
         (conclusion.why.empty() ? briefly("Server: ", subject_of(conclusion.subject))
                                 : briefly("Why: ", cause + conclusion.why)) +
         briefly("Tested: ", join(conclusion.tested, ", ")) +
         briefly("Not tested: ", join(conclusion.not_tested, ", ")) +
         (next.command.empty() ? ""
                               : fmt::format("{0}Next, {1}:\n{0}  {2}\n", detail_indent,
                                             next.purpose, printable(next.command)));
}

}  // namespace

std::string render_terminal(const RunRecord& record, bool colour, bool verbose) {
  const auto has_cause = [](const CheckRow& check) {
    return check.judgement.evidence.cause.has_value();
  };
  const std::vector<CheckRow> checks = by_severity_and_cause(record.checks);
  const bool in_tables = !verbose && is_shown_in_tables(record);
  std::string problems;
  std::string others;
  size_t unfinished = 0;
  size_t unlisted = 0;
  for (const CheckRow& check : checks) {
    const Verdict verdict = check.judgement.verdict;
    // One fault fails many checks. Beside those that name it, the rest need only a line.
    const bool symptom =
        in_tables && verdict == Verdict::fail && !has_cause(check) && has_cause(checks.front());
    if (!check.observed_in_full && !check.error && verdict != Verdict::fail) {
      ++unfinished;
    } else if (verdict > Verdict::pass && !symptom) {
      problems += describe_problem(record, check, colour, verbose);
    } else if (verdict == Verdict::pass && !verbose && !in_tables &&
               checks.size() > most_passes_listed) {
      ++unlisted;
    } else if (has_scenarios(check) || check.judgement.evidence.arms.has_value()
                   ? verbose
                   : !in_tables || symptom || verdict == Verdict::measured) {
      others += headed(verdict, check.id + ": " + check.judgement.summary, colour) +
                describe_table(check.judgement, verbose);
    }
  }
  if (unlisted > 0) {
    others += count_of(unlisted, "check", "checks") + " passed; --verbose lists them.\n";
  }
  if (unfinished > 0) {
    others += count_of(unfinished, "check", "checks") + " did not finish.\n";
  }
  const std::string tables =
      in_tables ? verdict_table(record.checks, "; --verbose gives each one's figures and reach")
                          .as_text() +
                      loss_table(record.checks).as_text() + describe_skips(record.checks)
                : "";
  // A long list of passes' reaches would push the failures off the screen.
  const std::string reach =
      in_tables && !problems.empty()
          ? ""
          : describe_list("The passes reach this far", reaches_of(record.checks));
  return without_log_commands(
      headed(record.verdict(), record.summary(), colour) + describe_target(record, verbose) +
      problems + (others.empty() ? "" : "\n" + others) + tables + fault_table(record.checks) +
      score_table(record.checks).as_text() + arms_table(record).as_text() +
      describe_list("Warnings", warnings_of(record.checks)) + reach +
      describe_conclusion(record, colour));
}

std::string render_problem(const RunRecord& record, const CheckRow& check) {
  return describe_problem(record, check, false, true).substr(1);
}

}  // namespace quantgate
