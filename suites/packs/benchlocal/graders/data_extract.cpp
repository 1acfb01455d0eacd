#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/statistics.hpp"
#include "core/text.hpp"
#include "suites/packs/benchlocal/asserts.hpp"

// NOLINTBEGIN(misc-no-recursion): no deeper than Json::max_depth
namespace quantgate::benchlocal {
namespace {

using Value = PythonValue;

bool scalars_agree(const Value& expected, const Value& actual) {
  if (expected.is_number()) {
    return actual.is_number() && std::abs(actual.number - expected.number) <= 0.01;
  }
  return expected.type == actual.type && !expected.is_list() && !expected.is_dict() &&
         expected.number == actual.number && strip(expected.text) == strip(actual.text);
}

bool same_in_any_order(const Value& expected, const Value& actual) {
  std::vector<Value> rest = actual.items;
  for (const Value& item : expected.items) {
    const auto match =
        std::ranges::find_if(rest, [&](const Value& other) { return scalars_agree(item, other); });
    if (match == rest.end()) {
      return false;
    }
    rest.erase(match);
  }
  return actual.is_list() && rest.empty();
}

// Counts the smallest parts of an answer, and those that are right.
class Atoms {
 public:
  Tally tally;

  // `place` is the scenario's id and the path, as in "DE-02.items".
  void add(const Value& expected, const Value& actual, const std::string& place) {
    if (expected.is_dict()) {
      add_object(expected, actual, place);
    } else if (expected.is_list() && std::ranges::all_of(expected.items, &Value::is_dict)) {
      add_rows(expected.items, actual, place);
    } else {
      ++tally.trials;
      const bool right = expected.is_list() ? same_in_any_order(expected, actual)
                                            : scalars_agree(expected, actual);
      tally.hits += right ? 1 : 0;
    }
  }

 private:
  void add_object(const Value& expected, const Value& actual, const std::string& place) {
    if (!actual.is_dict()) {
      tally.trials += expected.items.size();
      return;
    }
    for (const auto& [key, index] : expected.places) {
      add(expected.items[index], actual.get(key), fmt::format("{}.{}", place, key));
    }
  }

  void add_rows(const std::vector<Value>& rows, const Value& actual, const std::string& place) {
    // benchlocal has these in its grader, and scores 0 for any other list of objects.
    static const std::map<std::string, std::string> pairing_keys = {
        {"DE-02.items", "name"},
        {"DE-07", "name"},
        {"DE-13.line_items", "description"},
        {"DE-13.discounts", "description"}};
    if (!actual.is_list()) {
      tally.trials += rows.empty() ? 0 : rows.size() * rows[0].items.size();
      return;
    }
    if (!pairing_keys.contains(place)) {
      tally.trials += std::max<size_t>(rows.size(), 1);
      return;
    }
    const std::string& key = pairing_keys.at(place);
    for (const Value& row : rows) {
      const auto last =
          std::find_if(actual.items.rbegin(), actual.items.rend(), [&](const Value& one) {
            return one.get(key).is_text() && one.get(key).text == row.get(key).str();
          });
      add_object(row, last == actual.items.rend() ? Value() : *last, place);
    }
  }
};

bool begin(const Json& scenario, const Response& response) {
  const Value answer = response.json();
  if (!scenario.members().contains("expected")) {
    return true;
  }
  const Value expected = Value::of(scenario["expected"]);
  Value scored = answer;
  if (expected.is_dict() && answer.is_list() && answer.items.size() == 1) {
    scored = answer.items[0];
  } else if (expected.is_list() && expected.items.size() == 1 && answer.is_dict()) {
    scored = {.type = Value::Type::list, .items = {answer}};
  }
  Atoms atoms;
  atoms.add(expected, scored, scenario["id"].text());
  const auto [right, all] = atoms.tally;
  require(std::nearbyint(static_cast<double>(right) / static_cast<double>(all) * 100) >= 85,
          fmt::format("{} of {} values are right", right, all));
  require(scenario["declares_top_level_shape"] != Json(true) ||
              (expected.is_list() == answer.is_list() && expected.is_dict() == answer.is_dict()),
          "its top level has the wrong shape");
  return false;
}

void require_of_field(const Json& rule, const Response& response,
                      const std::function<bool(const Value&)>& holds) {
  const Value answer = response.json();
  const std::string field = rule["field"].text();
  const Value* value = answer.follow(field);
  if (value == nullptr) {
    throw Rejection("missing_field", field + " is missing");
  }
  require(holds(*value), field + " is " + excerpt(value->str(), 80));
}

void no_extra_fields(const Json& rule, const Response& response) {
  const Value answer = response.json();
  require(answer.is_dict(), "it is not an object", "wrong_structure");
  for (const auto& [key, place] : answer.places) {
    require(std::ranges::count(rule["allowed"].texts(), key) > 0, "it has " + key + " too",
            "extra_fields");
  }
}

}  // namespace

GraderModule data_extract_module() {
  using Rule = const Json&;
  using Given = const Response&;
  return {"data_extract",
          {{"field_required", "field:text",
            [](Rule rule, Given given) {
              require_of_field(rule, given, [](const Value&) { return true; });
            }},
           {"field_exact_value", "field:text value:any",
            [](Rule rule, Given given) {
              require_of_field(rule, given, [&](const Value& value) {
                return value.equals(Value::of(rule["value"]));
              });
            }},
           {"field_regex", "field:text pattern:pattern",
            [](Rule rule, Given given) {
              require_of_field(rule, given, [&](const Value& value) {
                return Pattern(rule["pattern"].text()).is_in(value.str());
              });
            }},
           {"field_in_set", "field:text values:list",
            [](Rule rule, Given given) {
              require_of_field(rule, given,
                               [&](const Value& value) { return is_among(value, rule["values"]); });
            }},
           {"no_extra_fields", "allowed:texts", no_extra_fields}},
          begin};
}

}  // namespace quantgate::benchlocal
// NOLINTEND(misc-no-recursion)
