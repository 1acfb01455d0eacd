#include <algorithm>

#include "core/text.hpp"
#include "suites/packs/benchlocal/asserts.hpp"
#include "suites/packs/benchlocal/json_schema.hpp"

namespace quantgate::benchlocal {
namespace {

using Cells = std::vector<std::string>;

constexpr const char* wrong_structure = "wrong_structure";

void json_path(const Json& rule, const Response& response) {
  const PythonValue document = response.json();
  const std::string path = rule["path"].text();
  const PythonValue* value = path.starts_with("$.") ? document.follow(path.substr(2)) : nullptr;
  if (value == nullptr) {
    throw Rejection("missing_field", path + " is missing");
  }
  require((!rule.members().contains("value") || value->equals(PythonValue::of(rule["value"]))) &&
              (!rule["regex"].is_text() || Pattern(rule["regex"].text()).is_in(value->str())),
          path + " is " + excerpt(value->str(), 80));
}

// benchlocal parses no YAML: it looks for colons.
void yaml(const Json& /*rule*/, const Response& response) {
  bool has_key = false;
  for (const std::string& line : filled_lines(unfence(response.text), true)) {
    if (!line.starts_with('#')) {
      require(line.find(':') != std::string::npos, "a line has no colon", wrong_structure);
      has_key = has_key || !line.starts_with(':');
    }
  }
  require(has_key, "it has no key", wrong_structure);
}

// As Python's csv module reads it: a quote counts only at the start of a field.
void csv_columns(const Json& rule, const Response& response) {
  static const Pattern field(R"re(\G(?:\A|,)((?:"(?:[^"]++|"")*+(?:"|\Z))?[^,\r\n]*))re");
  static const Pattern quoted(R"re(\A"((?:[^"]++|"")*+))re");
  static const Pattern record_end(R"(\A\r*(?:\n|\Z))");
  const std::string text = unfence(response.text);
  Cells cells = field.find_all(text);
  const bool ends_well = record_end.is_in(std::string_view(text).substr(join(cells, ",").size()));
  for (std::string& cell : cells) {
    for (const std::string& inside : quoted.find_all(cell)) {
      cell =
          replace_all(inside, "\"\"", "\"") + cell.substr(std::min(inside.size() + 2, cell.size()));
    }
    cell = strip(cell);
  }
  require(!text.empty() && ends_well && cells == rule["expected"].texts(),
          "its columns are " + excerpt(Json(cells).dump(), 120), wrong_structure);
}

// None unless pipes bound it.
Cells row_of(const std::string& line) {
  static const Pattern outer_pipes(R"(\A\|+|\|+\Z)");
  if (!line.starts_with('|') || !line.ends_with('|')) {
    return {};
  }
  Cells cells = split(outer_pipes.replace(line, ""), '|');
  for (std::string& cell : cells) {
    cell = lower(strip(cell));
  }
  return cells;
}

void markdown(const Json& rule, const Response& response) {
  static const Pattern dashes(R"(\A:?-+:?\Z)");
  std::vector<Cells> rows;
  std::ranges::transform(filled_lines(response.text, true), std::back_inserter(rows), row_of);
  auto earlier = rows.begin();
  for (const std::string& header : rule["headers"].texts()) {
    const Cells wanted = row_of(strip(header));
    const auto row = std::ranges::find(rows, wanted);
    require(!wanted.empty() && row != rows.end() && row >= earlier,
            "it lacks " + header + ", or has it out of order", wrong_structure);
    require(row + 1 != rows.end() && row[1].size() == wanted.size() &&
                std::ranges::all_of(row[1],
                                    [](const std::string& cell) {
                                      return dashes.is_in(replace_all(cell, " ", ""));
                                    }),
            "no rule follows " + header, wrong_structure);
    earlier = row;
  }
}

}  // namespace

GraderModule struct_output_module() {
  using Rule = const Json&;
  using Given = const Response&;
  return {"struct_output",
          {{"json_parse_required", "", [](Rule, Given given) { given.json(); }},
           {"exact_json", "value:any",
            [](Rule rule, Given given) {
              require(given.json().equals(PythonValue::of(rule["value"])), "its JSON differs");
            }},
           {"json_schema", "schema:schema",
            [](Rule rule, Given given) {
              const auto violation = find_violation(PythonValue::of(rule["schema"]), given.json());
              require(!violation, violation.value_or(""), "schema_violation");
            }},
           {"jsonpath_assertion", "path:text regex?:pattern", json_path},
           {"yaml_parse_required", "", yaml},
           {"csv_columns", "expected:texts", csv_columns},
           {"markdown_structure", "headers:texts", markdown},
           {"format_regex", "pattern:pattern", [](Rule rule, Given given) {
              require(Pattern(rule["pattern"].text(), "ms").is_in(given.text),
                      "it does not match " + rule["pattern"].text(), wrong_structure);
            }}}};
}

}  // namespace quantgate::benchlocal
