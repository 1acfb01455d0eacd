// Data to be written out in a format. The grader parses the reply and compares every value.

#include <algorithm>

#include "core/text.hpp"
#include "suites/packs/task.hpp"

namespace quantgate {
namespace {

Task format_task(std::string facts, const std::string& question, const char* format,
                 const Json& value, std::string solution) {
  return {std::move(facts), question + " Reply with the document only.",
          Json::Object{{"grader", "data"}, {"format", format}, {"value", value}},
          std::move(solution)};
}

// With the characters that formats must escape.
std::string awkward_text(TaskRandom& rng) {
  const std::string form =
      rng.one_of(R"(%1, %2 and more|the "%1" %2|%1 & %2 <new>|C:\%1\%2|%1: #%3 %2|%3" %1, %2's)");
  return fill(form, {rng.noun(), rng.noun(), rng.between(2, 40)});
}

std::string note_for(TaskRandom& rng) {
  return rng.easy() ? rng.noun() : awkward_text(rng);
}

Task json_object(TaskRandom& rng) {
  Json::Object value{{"name", rng.name()}, {"age", rng.between(18, 80)}};
  if (rng.easy()) {
    return json_task(fill("%1 is %2 years old.", {value["name"], value["age"]}),
                     R"(Write a JSON object with the keys "name" and "age".)", value);
  }
  std::string facts = fill("name (string): %1\nage (number): %2\n", {value["name"], value["age"]});
  for (const std::string& key : rng.nouns(rng.by_tier(0, 5, 26))) {
    const int64_t number = rng.between(100, 99'999);
    const std::vector<std::pair<std::string, Json>> kinds = {
        {fill("(string): 0%1", {number}), fill("0%1", {number})},
        {fill("(number): %1", {money(number)}), dollars(number)},
        {"(boolean): no", false},
        {"(string): true", "true"},
        {"(null)", Json()},
        {"(array): empty", Json::Array()}};
    const auto [text, member] = rng.pick(kinds);
    facts += fill("%1 %2\n", {key, text});
    value[key] = member;
  }
  return json_task(facts, "Write a JSON object with these keys, and values of the stated types.",
                   value);
}

// NOLINTNEXTLINE(misc-no-recursion): `depth` falls
Json grow(TaskRandom& rng, int64_t depth, const std::string& path, Words& lines) {
  if (depth == 0) {
    const int64_t leaf = rng.between(1, 999);
    lines.push_back(fill("%1 = %2", {path, leaf}));
    return leaf;
  }
  Json::Object members;
  for (const std::string& key : rng.nouns(rng.easy() ? 1 : 2)) {
    const int64_t below = rng.hard() && rng.one_in(5) ? 0 : depth - 1;
    members[key] = grow(rng, below, path.empty() ? key : fill("%1.%2", {path, key}), lines);
  }
  return members;
}

Task json_nesting(TaskRandom& rng) {
  Words lines;
  const Json value = grow(rng, rng.by_tier(2, 3, 6), "", lines);
  return json_task(as_lines(rng.hard() ? rng.shuffled(lines) : lines),
                   "Write these settings as nested JSON objects: each dot opens a level.", value);
}

Task json_array(TaskRandom& rng) {
  const Words things = rng.nouns(rng.by_tier(3, 5, 22));
  if (rng.easy()) {
    return json_task("Items: " + join(things, ", "), "Write the items as a JSON array of strings.",
                     things);
  }
  const Numbers counts = rng.distinct(std::ssize(things), 1, 500);
  std::string facts;
  std::map<int64_t, Json, std::greater<>> rows;
  for (size_t i = 0; i < things.size(); ++i) {
    const std::string sku = rng.code("SKU");
    facts += fill("%1 is the %2, of which we hold %3.\n", {sku, things[i], counts[i]});
    rows[counts[i]] = Json::Object{{"sku", sku}, {"item", things[i]}, {"count", counts[i]}};
  }
  Json::Array value;
  for (const auto& [count, row] : rows) {
    value.push_back(row);
  }
  return json_task(facts,
                   R"(Write a JSON array of objects with the keys "sku", "item" and "count", )"
                   "from the highest count to the lowest.",
                   value);
}

Task json_escapes(TaskRandom& rng) {
  Words lines;
  for (int64_t i = 0; i < rng.by_tier(1, 2, 9); ++i) {
    lines.push_back(rng.easy() ? join(rng.nouns(2), " ") : awkward_text(rng));
    lines.back() += rng.hard() ? rng.one_of(R"(| \n| \\| {"a": "b"}| café| \u0041)") : "";
  }
  return json_task(
      "BEGIN\n" + as_lines(lines) + "END",
      R"(Write a JSON object whose one key, "text", holds the lines between BEGIN and )"
      "END, character for character, with no line break after the last.",
      Json::Object{{"text", join(lines, "\n")}});
}

Task json_edit(TaskRandom& rng) {
  const Words keys = rng.nouns(rng.by_tier(2, 6, 16));
  Json::Object value;
  for (const std::string& key : keys) {
    value[key] = rng.between(1, 99);
  }
  std::string facts = Json(value).dump() + "\nEdits:\n";
  for (int64_t step = 0; step < rng.by_tier(1, 3, 14); ++step) {
    const std::string key = std::next(value.begin(), rng.between(0, std::ssize(value) - 1))->first;
    const int64_t number = rng.between(100, 199);
    const int64_t kind = rng.easy() ? 0 : rng.between(0, 3);
    if (kind == 0) {
      facts += fill("Set \"%1\" to %2.\n", {key, number});
      value[key] = number;
    } else if (kind == 1) {
      facts += fill("Delete \"%1\".\n", {key});
      value.erase(key);
    } else if (kind == 2) {
      facts += fill("Rename \"%1\" to \"%1_%2\".\n", {key, step});
      value[fill("%1_%2", {key, step})] = value.at(key);
      value.erase(key);
    } else {
      facts +=
          fill("Replace the value of \"%1\" by an array of that value and %2.\n", {key, number});
      value[key] = Json::Array{value[key], number};
    }
  }
  return json_task(facts, "Make the edits in order, and write the JSON object that results.",
                   value);
}

Task json_repair(TaskRandom& rng) {
  Json::Object value;
  Words parts;
  for (const std::string& key : rng.nouns(rng.by_tier(2, 6, 22))) {
    const std::string name = rng.name();
    const int64_t number = rng.between(1, 999);
    const std::vector<std::pair<std::string, Json>> kinds = {
        {fill("%1", {number}), number},
        {"'" + name + "'", name},
        {"True", true},
        {"None", Json()},
        {fill("[%1, '%2',]", {number, name}), Json::Array{number, name}},
        {fill("{id: %1, 'by': 'O\\'%2',} /* checked */", {number, name}),
         Json::Object{{"id", number}, {"by", "O'" + name}}}};
    const auto& [text, member] = kinds[rng.between(0, rng.by_tier(1, 4, 5))];
    parts.push_back(fill("%1: %2", {key, text}));
    value[key] = member;
  }
  return json_task("{" + join(parts, ", ") + "}", "Rewrite this as valid JSON with the same data.",
                   value);
}

Task json_grouping(TaskRandom& rng) {
  const Words cities = rng.cities(rng.by_tier(1, 3, 7));
  std::map<std::string, Words> groups;
  std::string facts;
  for (const std::string& name : rng.names(rng.by_tier(2, 8, 36))) {
    const std::string city = rng.pick(cities);
    facts += fill("%1 lives in %2. ", {name, city});
    groups[city].push_back(name);
  }
  return json_task(facts,
                   "Write a JSON object with a key for each city. Its value is the array of the "
                   "people who live there, in the order that they are mentioned.",
                   groups);
}

Task json_matrix(TaskRandom& rng) {
  const int64_t width = rng.by_tier(3, 4, 9);
  std::vector<Numbers> columns(width);
  std::string facts;
  for (int64_t row = 0; row < rng.by_tier(1, 3, 8); ++row) {
    for (Numbers& column : columns) {
      column.push_back(rng.between(1, 99));
      facts += fill("%1 ", {column.back()});
    }
    facts.back() = '\n';
  }
  if (rng.easy()) {
    return json_task("Numbers: " + facts, "Write the numbers as a JSON array.",
                     Numbers{columns[0][0], columns[1][0], columns[2][0]});
  }
  return json_task(facts,
                   "Write this grid as a JSON array of its columns, from left to right. Each is an "
                   "array of numbers, from top to bottom.",
                   columns);
}

Task json_lines(TaskRandom& rng) {
  std::string facts;
  Json::Array value;
  Words lines;
  int64_t total = 0;
  for (const std::string& name : rng.names(rng.by_tier(2, 5, 20))) {
    const int64_t points = rng.between(2, 99);
    facts += fill("%1 scored %2 points.\n", {name, points});
    Json::Object row{{"name", name}, {"points", points}};
    if (rng.hard()) {
      row["total"] = total += points;
    }
    value.emplace_back(row);
    lines.push_back(value.back().dump());
  }
  return format_task(
      facts,
      fill(R"(Write JSON Lines: one object a line, in order, with the keys "name" and "points"%1.)",
           {rng.hard() ? R"(, and "total" for the sum of all points so far)" : ""}),
      "jsonl", value, join(lines, "\n"));
}

// The header, then a row for each of the facts.
std::vector<Words> table_rows(TaskRandom& rng, std::string& facts, const std::string& note_suffix) {
  std::vector<Words> rows = {{"name", "age", "note"}};
  for (const std::string& name : rng.names(rng.by_tier(1, 4, 18))) {
    rows.push_back({name, fill("%1", {rng.between(18, 80)}), note_for(rng)});
    rows.back()[2] += rng.hard() && rng.one_in(3) ? note_suffix : "";
    facts += fill("%1 is %2, and has this note: %3\n", {name, rows.back()[1], rows.back()[2]});
  }
  if (rng.hard()) {
    std::sort(rows.begin() + 1, rows.end());
  }
  return rows;
}

Task csv(TaskRandom& rng) {
  std::string facts;
  const std::vector<Words> rows = table_rows(rng, facts, ", \"\"");
  Words lines;
  for (const Words& row : rows) {
    lines.push_back(fill("%1,%2,\"%3\"", {row[0], row[1], replace_all(row[2], "\"", "\"\"")}));
  }
  return format_task(facts,
                     fill("Write this as CSV by RFC 4180, with the header name,age,note%1.",
                          {rng.hard() ? " and the rows sorted by name" : ""}),
                     "csv", rows, join(lines, "\n"));
}

Task markdown(TaskRandom& rng) {
  std::string facts;
  const std::vector<Words> rows = table_rows(rng, facts, " | spare");
  Words lines;
  for (const Words& row : rows) {
    lines.push_back(fill("| %1 | %2 | %3 |", {row[0], row[1], replace_all(row[2], "|", "\\|")}));
  }
  lines.insert(lines.begin() + 1, "|---|---|---|");
  return format_task(facts,
                     fill("Write this as a Markdown table with the columns name, age and note%1. "
                          "Escape pipes in a cell, and nothing else.",
                          {rng.hard() ? ", sorted by name" : ""}),
                     "markdown", rows, join(lines, "\n"));
}

Task yaml(TaskRandom& rng) {
  if (rng.easy()) {
    const Json value = Json::Object{{"host", rng.noun()}, {"port", rng.between(1024, 9999)}};
    return format_task(fill("host is %1, port is %2", {value["host"], value["port"]}),
                       "Write a YAML file with the keys host and port.", "yaml", value,
                       fill("host: %1\nport: %2", {value["host"], value["port"]}));
  }
  std::string facts;
  std::string solution = "services:";
  Json::Object services;
  for (const std::string& name : rng.nouns(rng.by_tier(0, 2, 9))) {
    const std::string version = fill("%1.%2", {rng.between(1, 9), 10 * rng.between(1, 4)});
    const Numbers ports = rng.distinct(2, 1024, 9999);
    const Json label = awkward_text(rng);
    facts += fill("Service %1 has version %2, ports %3 and %4, and this label: %5\n",
                  {name, version, ports[0], ports[1], label});
    services[name] = Json::Object{{"version", version}, {"ports", ports}, {"label", label}};
    solution +=
        fill("\n  %1:\n    version: '%2'\n    ports:\n      - %3\n      - %4\n    label: %5",
             {name, version, ports[0], ports[1], label.dump()});
  }
  return format_task(
      facts,
      "Write YAML whose one key, services, maps each name to its version (a string), "
      "ports (a list of numbers) and label.",
      "yaml", Json::Object{{"services", services}}, solution);
}

Task toml(TaskRandom& rng) {
  Json::Object value{{"title", note_for(rng)}, {"retries", rng.between(1, 99)}};
  std::string facts =
      fill("There are %1 retries, and the title is: %2\n", {value["retries"], value["title"]});
  std::string solution =
      fill("title = %1\nretries = %2", {value["title"].dump(), value["retries"]});
  Json::Array mirrors;
  for (const std::string& city : rng.cities(rng.by_tier(0, 2, 12))) {
    const bool active = rng.one_in(2);
    const Numbers limits = rng.numbers(2, 1, 900);
    facts += fill("The mirror in %1 is %2, and is limited to %3 reads and %4 writes.\n",
                  {city, active ? "active" : "not active", limits[0], limits[1]});
    mirrors.emplace_back(
        Json::Object{{"city", city},
                     {"active", active},
                     {"limits", Json::Object{{"reads", limits[0]}, {"writes", limits[1]}}}});
    solution += fill("\n[[mirror]]\ncity = \"%1\"\nactive = %2\nlimits = {reads = %3, writes = %4}",
                     {city, active, limits[0], limits[1]});
    value["mirror"] = mirrors;
  }
  return format_task(
      facts,
      fill("Write TOML with the top-level keys title and retries%1.",
           {rng.easy() ? ""
                       : ", and an array of tables called mirror. Each has city, "
                         "active (a boolean) and a table limits, of reads and writes"}),
      "toml", value, solution);
}

Json element(const char* tag, const Json::Object& attributes, const Json::Array& children,
             const std::string& text) {
  return Json::Object{
      {"tag", tag}, {"attributes", attributes}, {"children", children}, {"text", text}};
}

Task xml(TaskRandom& rng) {
  if (rng.easy()) {
    const std::string name = rng.full_name();
    return format_task("The customer is " + name + ".",
                       "Write one XML element called customer that holds the name as its text.",
                       "xml", element("customer", {}, {}, name),
                       "<customer>" + name + "</customer>");
  }
  std::string facts;
  std::string solution = "<order>";
  Json::Array items;
  for (const std::string& sku : rng.codes(rng.by_tier(0, 3, 16), "SKU")) {
    const std::string count = fill("%1", {rng.between(1, 60)});
    const std::string label = awkward_text(rng);
    facts += fill("%1 units of %2, labelled: %3\n", {count, sku, label});
    items.push_back(element("item", {{"sku", sku}, {"units", count}}, {}, label));
    solution += fill("\n  <item sku=\"%1\" units=\"%2\">%3</item>",
                     {sku, count, replace_all(replace_all(label, "&", "&amp;"), "<", "&lt;")});
  }
  return format_task(facts,
                     "Write XML with the root order, and an element item for each line. Its "
                     "attributes are sku and units, and its text is the label.",
                     "xml", element("order", {}, items, ""), solution + "\n</order>");
}

}  // namespace

std::vector<Family> structoutput_families() {
  return {{"object", json_object}, {"csv", csv},          {"nesting", json_nesting},
          {"array", json_array},   {"yaml", yaml},        {"escapes", json_escapes},
          {"repair", json_repair}, {"toml", toml},        {"edit", json_edit},
          {"matrix", json_matrix}, {"xml", xml},          {"grouping", json_grouping},
          {"lines", json_lines},   {"markdown", markdown}};
}

}  // namespace quantgate
