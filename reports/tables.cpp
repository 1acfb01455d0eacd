#include "reports/tables.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "core/text.hpp"

namespace quantgate {
namespace {

// Rows and columns keep the order in which they were first set.
class Table {
 public:
  void set(const std::string& row, const std::string& column, const std::string& cell) {
    cells_[{index_in(rows_, row), index_in(columns_, column)}] = printable(cell);
  }

  // Without the rows and columns that hold nothing but `idle`.
  std::string render(std::string_view title, std::string_view idle, size_t gap = 2) const {
    std::vector<bool> busy_rows(rows_.size());
    std::vector<size_t> widths(columns_.size());
    size_t label_width = 0;
    for (const auto& [at, cell] : cells_) {
      if (cell != idle) {
        busy_rows[at.first] = true;
        label_width = std::max(label_width, rows_[at.first].size());
        widths[at.second] = std::max({widths[at.second], cell.size(), columns_[at.second].size()});
      }
    }
    const auto line = [&](std::string_view label, const auto& cell_in) {
      std::string text = fmt::format("  {:<{}}", label, label_width);
      for (size_t column = 0; column < columns_.size(); ++column) {
        text += widths[column] == 0
                    ? ""
                    : fmt::format("{:{}}{:<{}}", "", gap, cell_in(column), widths[column]);
      }
      return text.substr(0, text.find_last_not_of(' ') + 1) + '\n';
    };
    std::string text =
        fmt::format("\n{}\n{}", title, line("", [&](size_t column) { return columns_[column]; }));
    for (size_t row = 0; row < rows_.size(); ++row) {
      const auto cell_in = [&](size_t column) {
        return cells_.contains({row, column}) ? cells_.at({row, column}) : "";
      };
      text += busy_rows[row] ? line(rows_[row], cell_in) : "";
    }
    return label_width == 0 ? "" : text;
  }

 private:
  static size_t index_in(std::vector<std::string>& names, const std::string& name) {
    const size_t index = std::ranges::find(names, printable(name)) - names.begin();
    if (index == names.size()) {
      names.push_back(printable(name));
    }
    return index;
  }

  std::vector<std::string> rows_;
  std::vector<std::string> columns_;
  std::map<std::pair<size_t, size_t>, std::string> cells_;
};

struct IdParts {
  std::string operation;
  std::string format;
  std::string probe;
};

std::optional<IdParts> parts_of(const std::string& id) {
  const size_t first = id.find('/');
  const size_t last = id.rfind('/');
  if (std::ranges::count(id, '/') != 2) {
    return std::nullopt;
  }
  return IdParts{id.substr(0, first), id.substr(first + 1, last - first - 1), id.substr(last + 1)};
}

std::string cell_of(const CheckRow& check) {
  const Verdict verdict = check.judgement.verdict;
  if (check.judgement.evidence.contains("expected_failure")) {
    return "known";
  }
  if (verdict == Verdict::pass || verdict == Verdict::skipped) {
    return verdict == Verdict::pass ? "pass" : "-";
  }
  return verdict == Verdict::fail ? "FAIL" : "?";
}

std::string one_kernels_faults(const std::string& kernel, const std::vector<Json>& faults) {
  Table table;
  std::vector<std::string> probes;
  for (const Json& fault : faults) {
    for (const Json& cell : fault["probes"].items_or_none()) {
      const std::string probe = cell["probe"].text_or("");
      const size_t column = std::ranges::find(probes, probe) - probes.begin();
      probes.resize(std::max(probes.size(), column + 1), probe);
      const std::string result = cell["result"].text_or("");
      const char* unless_named = result == "caught" ? "x" : ".";
      table.set(fault["name"].text_or(""), std::string(1, static_cast<char>('a' + column % 26)),
                result == "named" ? "N" : unless_named);
    }
  }
  for (const Json& fault : faults) {
    const bool right = fault["named_as"] == fault["planted_cause"];
    table.set(fault["name"].text_or(""), "named as",
              fault["named_as"].text_or("nothing") + (right ? "" : " (wrong)"));
  }
  std::string title = fmt::format("Faults in {}, by probe:", printable(kernel));
  for (size_t i = 0; i < probes.size(); ++i) {
    const std::string name = replace_all(probes[i], kernel + "/", "");
    title += fmt::format("{}{} {:<{}}", i % 3 == 0 ? "\n    " : "", static_cast<char>('a' + i % 26),
                         printable(name), i % 3 == 2 || i + 1 == probes.size() ? 1 : 22);
  }
  return table.render(title, "", 1);
}

}  // namespace

bool is_in_a_table(const CheckRow& check) {
  return parts_of(check.id) || check.judgement.evidence.contains("probes");
}

std::string verdict_table(const std::vector<CheckRow>& checks) {
  Table table;
  for (const CheckRow& check : checks) {
    if (const auto parts = parts_of(check.id)) {
      table.set(parts->operation + "/" + parts->probe, parts->format, cell_of(check));
    }
  }
  return table.render("Verdicts (- skipped; --verbose gives each one's figures and reach):", "-");
}

std::string loss_table(const std::vector<CheckRow>& checks) {
  Table table;
  for (const CheckRow& check : checks) {
    const auto& metrics = check.judgement.metrics;
    if (const auto parts = parts_of(check.id);
        parts && metrics.contains("rel_l2_to_unquantized") && metrics.contains("format_floor")) {
      const auto figure = [](double x) {
        return x < 0.01 ? fmt::format("{:.4f}", x).substr(1) : fmt::format("{:.3f}", x);
      };
      table.set(
          parts->format, parts->operation,
          figure(metrics.at("rel_l2_to_unquantized")) + "/" + figure(metrics.at("format_floor")));
    }
  }
  return table.render("rel-L2 from unquantized values / the format's floor:", "");
}

std::string fault_table(const std::vector<CheckRow>& checks) {
  std::vector<std::string> kernels;
  std::map<std::string, std::vector<Json>> faults;
  std::map<std::string, double> totals;
  for (const CheckRow& check : checks) {
    if (Json::Object fault = check.judgement.evidence; fault.contains("probes")) {
      const std::string kernel = fault["kernel"].text_or("");
      kernels.resize(kernels.size() + (faults.contains(kernel) ? 0 : 1), kernel);
      fault["name"] = check.id.substr(check.id.find('/') + 1);
      faults[kernel].emplace_back(fault);
      ++totals["planted"];
      for (const char* count : {"caught", "named"}) {
        totals[count] +=
            check.judgement.metrics.contains(count) ? check.judgement.metrics.at(count) : 0;
      }
    }
  }
  std::string text;
  for (const std::string& kernel : kernels) {
    text += one_kernels_faults(kernel, faults[kernel]);
  }
  return text.empty() ? ""
                      : fmt::format(
                            "{}\nN named it, x caught it, . passed it. Of {} faults, {} are caught "
                            "and {} named.\n",
                            text, totals["planted"], totals["caught"], totals["named"]);
}

}  // namespace quantgate
