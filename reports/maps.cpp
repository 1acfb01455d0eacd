// The figures that are grids of cells.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "reports/escape.hpp"
#include "reports/figures.hpp"

namespace quantgate {
namespace {

std::string side_by_side(const std::string& caption, const std::string& kind,
                         const std::string& expected, const std::string& observed) {
  return fmt::format(
      "<figure class='{0}'><figcaption>{1}</figcaption><div class='pair'>"
      "<table class='grid'><caption>Expected</caption>\n{2}</table>"
      "<table class='grid'><caption>Observed</caption>\n{3}</table></div></figure>\n",
      kind, caption, expected, observed);
}

struct ScaleCells {
  int64_t heads;
  int64_t groups;

  int64_t token(int64_t cell) const { return cell / groups / heads; }
  int64_t head(int64_t cell) const { return cell / groups % heads; }
  int64_t group(int64_t cell) const { return cell % groups; }

  // A colour a token, so that a permutation shows as a pattern.
  std::string draw(int64_t cell, int64_t source) const {
    if (source < 0) {
      return "<td class='wrong'>lost</td>";
    }
    return fmt::format("<td class='t{}{}'>t{}{} g{}</td>", token(source) % 4,
                       source == cell ? "" : " moved", token(source),
                       head(source) == head(cell) ? "" : fmt::format(" h{}", head(source)),
                       group(source));
  }
};

std::string mask_cell(char sight) {
  switch (sight) {
    case '#':
      return "<td class='seen'></td>";
    case '.':
      return "<td></td>";
    case '+':
      return "<td class='wrong'>+</td>";
    case '-':
      return "<td class='wrong'>&minus;</td>";
    default:
      return "<td class='partly'>?</td>";
  }
}

char as_expected(char sight) {
  if (sight == '+' || sight == '-') {
    return sight == '+' ? '.' : '#';
  }
  return sight;
}

}  // namespace

std::string scale_map_figure(const Judgement& judgement) {
  constexpr int64_t most_drawn = 8;
  const auto sources = or_none(judgement.evidence.source_of_cell);
  const auto cells = static_cast<int64_t>(sources.size());
  const auto [tokens, heads, head_size] = or_none(judgement.evidence.shape);
  int64_t first = 0;
  while (first < cells && sources[first] == first) {
    ++first;
  }
  if (first == cells || tokens <= 0 || heads <= 0 || cells % tokens != 0 ||
      cells / tokens % heads != 0) {
    return "";
  }
  const ScaleCells grid{heads, cells / tokens / heads};
  const int64_t top = grid.token(first) / 4 * 4;
  const int64_t left = grid.group(first) / 4 * 4;
  std::string expected;
  std::string observed;
  for (int64_t token = top; token < std::min(tokens, top + most_drawn); ++token) {
    const std::string label = fmt::format("<tr><th>{}</th>", token);
    expected += label;
    observed += label;
    for (int64_t group = left; group < std::min(grid.groups, left + most_drawn); ++group) {
      const int64_t cell = (token * heads + grid.head(first)) * grid.groups + group;
      expected += grid.draw(cell, cell);
      observed += grid.draw(cell, sources[cell].value_or(-1));
    }
    expected += "</tr>\n";
    observed += "</tr>\n";
  }
  return side_by_side(
      fmt::format("Whose scale each group of head {} holds (t token or row, g group). "
                  "Misplaced ones are bold.",
                  grid.head(first)),
      "scale-map", expected, observed);
}

std::string mask_figure(const Judgement& judgement) {
  const std::vector<std::string> lines = or_none(judgement.evidence.figure);
  if (!judgement.evidence.first_wrong_row.has_value() || lines.empty()) {
    return "";
  }
  std::string expected;
  std::string observed;
  for (size_t i = 1; i < lines.size(); ++i) {
    const size_t start = lines[i].rfind(' ') + 1;
    const std::string label = "<tr><th>" + markup_text(lines[i].substr(0, start)) + "</th>";
    expected += label;
    observed += label;
    for (const char sight : lines[i].substr(start)) {
      expected += mask_cell(as_expected(sight));
      observed += mask_cell(sight);
    }
    expected += "</tr>\n";
    observed += "</tr>\n";
  }
  return side_by_side("What each query sees of " +
                          markup_text(lines[0].substr(0, lines[0].find(" ("))) +
                          " (+ wrongly seen, &minus; wrongly hidden, ? partly seen).",
                      "mask-map", expected, observed);
}

std::string needle_figure(const Judgement& judgement) {
  const std::vector<NeedlesAtLength> lengths = or_none(judgement.evidence.by_depth);
  if (lengths.empty()) {
    return "";
  }
  std::string heading = "<tr><th>depth \\ tokens</th>";
  std::map<double, std::map<size_t, std::string>> rows;
  for (size_t i = 0; i < lengths.size(); ++i) {
    heading += "<th>" + markup_text(lengths[i].length) + "</th>";
    for (const auto& [depth, found, asked] : lengths[i].depths) {
      const char* unless_whole = found == 0 && asked > 0 ? "wrong" : "partly";
      rows[std::isnan(depth) ? 0 : depth][i] =
          fmt::format("<td class='{}'>{}/{}</td>",
                      found == asked && asked > 0 ? "right" : unless_whole, found, asked);
    }
  }
  std::string body;
  for (const auto& [depth, cells] : rows) {
    body += fmt::format("<tr><th>{:.0f}%</th>", 100 * depth);
    for (size_t i = 0; i < lengths.size(); ++i) {
      body += cells.contains(i) ? cells.at(i) : "<td></td>";
    }
    body += "</tr>\n";
  }
  return fmt::format(
      "<figure class='needles'><figcaption>Codes found, by their depth in the prompt and its "
      "length.</figcaption><table class='grid'>\n{}</tr>\n{}</table></figure>\n",
      heading, body);
}

}  // namespace quantgate
