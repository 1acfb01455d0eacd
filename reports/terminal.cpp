#include "reports/terminal.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <sstream>

#include "core/text.hpp"

namespace quantgate {
namespace {

constexpr size_t width = 80;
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

std::string describe_target(const RunRecord& record) {
  std::string text;
  for (const auto& [name, setting] : record.target) {
    text += fmt::format("{}{}: {}{}\n", detail_indent, printable(name), printable(setting.value),
                        setting.source.empty() ? " (declared)" : "");
  }
  return text;
}

std::string describe_broken_bounds(const Judgement& judgement) {
  std::map<std::string, std::vector<std::string>> by_source;
  for (const auto& [metric, bound] : judgement.bounds) {
    const auto value = judgement.metrics.find(metric);
    if (value != judgement.metrics.end() && !(value->second <= bound.limit)) {
      by_source[bound.source].push_back(
          fmt::format("{} {:.4g} (bound {:.4g})", metric, value->second, bound.limit));
    }
  }
  std::string text;
  for (const auto& [source, values] : by_source) {
    text += paragraph(join(values, ", "), detail_indent);
    text += paragraph("bound: " + source, detail_indent);
  }
  return text;
}

std::string describe_problem(const RunRecord& record, const CheckRow& check, bool colour) {
  const Judgement& judgement = check.judgement;
  std::string text = '\n' + headed(judgement.verdict, check.id, colour);
  text += paragraph(judgement.summary, detail_indent);
  text += describe_broken_bounds(judgement);
  for (const Json& line : Json(judgement.evidence)["figure"].items_or_none()) {
    text += fmt::format("{}  {}\n", detail_indent, printable(line.text_or("")));
  }
  return text + fmt::format("{}rerun: {}\n", detail_indent, printable(record.rerun_command(check)));
}

std::string describe_reach(const RunRecord& record) {
  std::vector<std::string> reaches;
  for (const CheckRow& check : record.checks) {
    const std::string& reach = check.judgement.reach;
    if (check.judgement.verdict == Verdict::pass && !reach.empty() &&
        std::find(reaches.begin(), reaches.end(), reach) == reaches.end()) {
      reaches.push_back(reach);
    }
  }
  std::string text = reaches.empty() ? "" : "\nThe passes reach this far:\n";
  for (const std::string& reach : reaches) {
    text += wrap("  - ", 4, reach, "    ");
  }
  return text;
}

}  // namespace

std::string render_terminal(const RunRecord& record, bool colour) {
  std::vector<CheckRow> checks = record.checks;
  std::stable_sort(checks.begin(), checks.end(), [](const CheckRow& a, const CheckRow& b) {
    return a.judgement.verdict > b.judgement.verdict;
  });
  std::string problems;
  std::string others;
  size_t unfinished = 0;
  for (const CheckRow& check : checks) {
    const Verdict verdict = check.judgement.verdict;
    if (!check.observed_in_full && !check.error && verdict != Verdict::fail) {
      ++unfinished;
    } else if (verdict > Verdict::pass) {
      problems += describe_problem(record, check, colour);
    } else {
      others += headed(verdict, check.id + ": " + check.judgement.summary, colour);
    }
  }
  if (unfinished > 0) {
    others += count_of(unfinished, "check", "checks") + " did not finish.\n";
  }
  return headed(record.verdict(), record.summary(), colour) + describe_target(record) + problems +
         (others.empty() ? "" : "\n" + others) + describe_reach(record);
}

}  // namespace quantgate
