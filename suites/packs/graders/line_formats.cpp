#include <re2/re2.h>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "suites/packs/graders/answer.hpp"
#include "suites/packs/graders/formats.hpp"

namespace quantgate {
namespace {

std::vector<std::string> cells_of(std::string_view line) {
  static const RE2 cell(R"(((?:\\.|[^|\\])*)\|)");
  const std::string closed =
      std::string(line.substr(line.starts_with('|') ? 1 : 0)) + (line.ends_with('|') ? "" : "|");
  std::vector<std::string> cells;
  re2::StringPiece rest(closed);
  for (std::string text; RE2::Consume(&rest, cell, &text);) {
    cells.push_back(replace_all(trim(text), "\\|", "|"));
  }
  return cells;
}

}  // namespace

Json read_csv(const std::string& text) {
  static const RE2 field(R"re((?: *"((?:[^"]|"")*)" *|([^",\n]*))([,\n]))re");
  const std::string ended = text + '\n';
  std::vector<std::vector<std::string>> rows(1);
  for (re2::StringPiece rest(ended); !rest.empty();) {
    std::string quoted;
    std::string plain;
    std::string separator;
    if (!RE2::Consume(&rest, field, &quoted, &plain, &separator)) {
      throw DataError("CSV record " + std::to_string(rows.size()) + " has a stray quote");
    }
    rows.back().push_back(replace_all(quoted, "\"\"", "\"").append(trim(plain)));
    rows.resize(rows.size() + (separator == "\n" && !rest.empty() ? 1 : 0));
  }
  return rows;
}

Json read_markdown_table(const std::string& text) {
  static const RE2 rule(R"(\|? *:?-+:? *(?:\| *:?-+:? *)+\|?)");
  const std::vector<std::string_view> lines = lines_of(text);
  if (lines.size() < 2 || !RE2::FullMatch(std::string(trim(lines[1])), rule) ||
      cells_of(trim(lines[0])).size() != cells_of(trim(lines[1])).size()) {
    throw DataError("a Markdown table needs a header, and a rule of the same width under it");
  }
  Json::Array rows;
  for (size_t i = 0; i < lines.size(); i += i == 0 ? 2 : 1) {
    rows.emplace_back(cells_of(trim(lines[i])));
  }
  return rows;
}

Json read_json_lines(const std::string& text) {
  Json::Array values;
  for (const std::string_view line : lines_of(text)) {
    if (!trim(line).empty()) {
      values.push_back(strict_json(line));
    }
  }
  return values;
}

}  // namespace quantgate
