#include "reports/table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/text.hpp"
#include "reports/escape.hpp"

namespace quantgate {
namespace {

size_t index_in(std::vector<std::string>& names, const std::string& name) {
  const size_t index = std::ranges::find(names, name) - names.begin();
  if (index == names.size()) {
    names.push_back(name);
  }
  return index;
}

}  // namespace

void Table::set(const std::string& row, const std::string& column, const std::string& cell) {
  cells_[{index_in(rows_, printable(row)), index_in(columns_, printable(column))}] =
      printable(cell);
}

std::vector<std::vector<std::string>> Table::lines() const {
  std::set<size_t> busy_rows;
  std::set<size_t> busy_columns;
  for (const auto& [at, cell] : cells_) {
    if (cell != idle_) {
      busy_rows.insert(at.first);
      busy_columns.insert(at.second);
    }
  }
  if (busy_rows.empty()) {
    return {};
  }
  std::vector<std::vector<std::string>> all = {{""}};
  for (const size_t column : busy_columns) {
    all.back().push_back(columns_[column]);
  }
  for (const size_t row : busy_rows) {
    all.push_back({rows_[row]});
    for (const size_t column : busy_columns) {
      all.back().push_back(cells_.contains({row, column}) ? cells_.at({row, column}) : "");
    }
  }
  return all;
}

std::string Table::as_text(size_t gap) const {
  const auto all = lines();
  if (all.empty()) {
    return "";
  }
  std::vector<size_t> widths(all.front().size());
  for (const auto& cells : all) {
    for (size_t i = 0; i < cells.size(); ++i) {
      widths[i] = std::max(widths[i], cells[i].size());
    }
  }
  std::string text = '\n' + title_ + '\n';
  for (const auto& cells : all) {
    std::string line;
    for (size_t i = 0; i < cells.size(); ++i) {
      line += fmt::format("{:{}}{:<{}}", "", i == 0 ? 2 : gap, cells[i], widths[i]);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

std::string Table::as_markdown() const {
  std::string text;
  for (std::vector<std::string> cells : lines()) {
    std::ranges::transform(cells, cells.begin(), markdown_text);
    const bool is_heading = text.empty();
    text += "| " + join(cells, " | ") + " |\n";
    text += is_heading ? '|' + join({cells.size(), "---"}, "|") + "|\n" : "";
  }
  return text.empty() ? "" : fmt::format("\n{}\n\n{}", markdown_text(title_), text);
}

std::string Table::as_html() const {
  static const std::set<std::string> coloured = {"pass", "fail", "error", "inconclusive"};
  std::string rows;
  for (const auto& cells : lines()) {
    std::string row;
    for (const std::string& cell : cells) {
      const bool is_verdict = coloured.contains(lower_case(cell));
      row += fmt::format("<{0}{1}>{2}</{0}>", rows.empty() || row.empty() ? "th" : "td",
                         is_verdict ? fmt::format(" class='{}'", lower_case(cell)) : "",
                         markup_text(cell));
    }
    rows += "<tr>" + row + "</tr>\n";
  }
  return rows.empty()
             ? ""
             : fmt::format("<figure><figcaption>{}</figcaption><table>\n{}</table></figure>\n",
                           markup_text(title_), rows);
}

}  // namespace quantgate
