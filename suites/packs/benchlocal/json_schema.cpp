#include "suites/packs/benchlocal/json_schema.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "suites/packs/benchlocal/python_text.hpp"

// NOLINTBEGIN(misc-no-recursion): no deeper than `deepest`
namespace quantgate::benchlocal {
namespace {

using Value = PythonValue;
using Type = Value::Type;

constexpr int deepest = 200;

// One keyword of one schema, against one value.
struct Trial {
  const Value& root;
  const Value& schema;
  const Value& rule;
  const Value& value;
  int depth;
  std::string& broken;  // the innermost keyword that failed

  bool fits(const Value& inner_schema, const Value& inner_value) const;
  int64_t fitting_rules() const {
    return std::ranges::count_if(rule.items, [&](const Value& one) { return fits(one, value); });
  }
  bool items_fit_from(size_t first) const {
    return std::all_of(
        value.items.begin() + static_cast<ptrdiff_t>(std::min(first, value.items.size())),
        value.items.end(), [&](const Value& item) { return fits(rule, item); });
  }
  bool members_fit(const Value& inner,
                   const std::function<bool(const std::string&)>& applies) const {
    return std::ranges::all_of(value.places, [&](const auto& place) {
      return !applies(place.first) || fits(inner, value.items[place.second]);
    });
  }
  bool has_keys(const Value& keys) const {
    return std::ranges::all_of(keys.items,
                               [&](const Value& key) { return value.find(key.text) != nullptr; });
  }

  // Of a number, text, list or dict: what its minimum and maximum are about.
  double measure() const {
    if (value.is_text()) {
      return static_cast<double>(std::ssize(value.text) -
                                 std::ranges::count_if(value.text, is_continuation));
    }
    return value.is_number() ? value.number : static_cast<double>(value.items.size());
  }
};

bool has_type(const Value& value, const std::string& name) {
  static const std::map<Type, std::string> names = {
      {Type::none, "null"},   {Type::boolean, "boolean"}, {Type::integer, "number"},
      {Type::real, "number"}, {Type::text, "string"},     {Type::list, "array"},
      {Type::dict, "object"}};
  return name == names.at(value.type) ||
         (name == "integer" && (value.type == Type::integer ||
                                (value.type == Type::real && std::fmod(value.number, 1) == 0)));
}

bool type_holds(const Trial& t) {
  return has_type(t.value, t.rule.text) || std::ranges::any_of(t.rule.items, [&](const Value& one) {
           return has_type(t.value, one.text);
         });
}

bool enum_holds(const Trial& t) {
  return std::ranges::any_of(t.rule.items,
                             [&](const Value& one) { return one.equals(t.value, true); });
}

bool prefix_holds(const Trial& t) {
  for (size_t i = 0; i < std::min(t.rule.items.size(), t.value.items.size()); ++i) {
    if (!t.fits(t.rule.items[i], t.value.items[i])) {
      return false;
    }
  }
  return true;
}

bool unique_holds(const Trial& t) {
  return t.rule.number == 0 || std::ranges::all_of(t.value.items, [&](const Value& item) {
           return std::ranges::count_if(t.value.items, [&](const Value& other) {
                    return item.equals(other, true);
                  }) <= 1;
         });
}

bool contains_holds(const Trial& t) {
  return std::ranges::any_of(t.value.items,
                             [&](const Value& item) { return t.fits(t.rule, item); });
}

bool properties_hold(const Trial& t) {
  return std::ranges::all_of(t.rule.places, [&](const auto& place) {
    const Value* member = t.value.find(place.first);
    return member == nullptr || t.fits(t.rule.items[place.second], *member);
  });
}

bool pattern_properties_hold(const Trial& t) {
  return std::ranges::all_of(t.rule.places, [&](const auto& place) {
    const Pattern pattern(place.first);
    return t.members_fit(t.rule.items[place.second],
                         [&](const std::string& key) { return pattern.is_in(key); });
  });
}

bool other_properties_hold(const Trial& t) {
  return t.members_fit(t.rule, [&](const std::string& key) {
    return t.schema.get("properties").find(key) == nullptr &&
           std::ranges::none_of(t.schema.get("patternProperties").places,
                                [&](const auto& place) { return Pattern(place.first).is_in(key); });
  });
}

bool names_hold(const Trial& t) {
  return std::ranges::all_of(t.value.places, [&](const auto& place) {
    return t.fits(t.rule, {Type::text, 0, place.first});
  });
}

bool dependents_hold(const Trial& t) {
  return std::ranges::all_of(t.rule.places, [&](const auto& place) {
    return t.value.find(place.first) == nullptr || t.has_keys(t.rule.items[place.second]);
  });
}

bool condition_holds(const Trial& t) {
  const Value* branch = t.schema.find(t.fits(t.rule, t.value) ? "then" : "else");
  return branch == nullptr || t.fits(*branch, t.value);
}

const Value& referred(const Value& root, const Value& reference) {
  const std::vector<std::string> steps = split(reference.text, '/');
  const Value* at = steps[0] == "#" ? &root : nullptr;
  for (size_t i = 1; i < steps.size() && at != nullptr; ++i) {
    at = at->is_list() ? at->follow("[" + steps[i] + "]")
                       : at->find(replace_all(replace_all(steps[i], "~1", "/"), "~0", "~"));
  }
  if (at == nullptr) {
    throw DataError(
        fmt::format("the $ref '{}' is not a place in its schema", excerpt(reference.text, 60)));
  }
  return *at;
}

bool at_least(const Trial& t) {
  return !(t.measure() < t.rule.number);
}

bool at_most(const Trial& t) {
  return !(t.measure() > t.rule.number);
}

struct Keyword {
  enum class Takes { any, number, text, list, schema, schemas };

  Takes takes;
  const char* about;            // the type of value that it restricts; null for all
  bool (*holds)(const Trial&);  // null where another keyword reads it
};

const std::map<std::string, Keyword>& keywords() {
  using Takes = Keyword::Takes;
  static const std::map<std::string, Keyword> all = {
      {"type", {Takes::any, nullptr, type_holds}},
      {"enum", {Takes::list, nullptr, enum_holds}},
      {"const", {Takes::any, nullptr, [](const Trial& t) { return t.rule.equals(t.value, true); }}},
      {"minimum", {Takes::number, "number", at_least}},
      {"maximum", {Takes::number, "number", at_most}},
      {"exclusiveMinimum",
       {Takes::number, "number", [](const Trial& t) { return !(t.measure() <= t.rule.number); }}},
      {"exclusiveMaximum",
       {Takes::number, "number", [](const Trial& t) { return !(t.measure() >= t.rule.number); }}},
      {"multipleOf",
       {Takes::number, "number",
        [](const Trial& t) { return std::fmod(t.measure() / t.rule.number, 1) == 0; }}},
      {"minLength", {Takes::number, "string", at_least}},
      {"maxLength", {Takes::number, "string", at_most}},
      {"pattern",
       {Takes::text, "string",
        [](const Trial& t) { return Pattern(t.rule.text).is_in(t.value.text); }}},
      {"minItems", {Takes::number, "array", at_least}},
      {"maxItems", {Takes::number, "array", at_most}},
      {"prefixItems", {Takes::schemas, "array", prefix_holds}},
      {"items",
       {Takes::schema, "array",
        [](const Trial& t) { return t.items_fit_from(t.schema.get("prefixItems").items.size()); }}},
      {"uniqueItems", {Takes::any, "array", unique_holds}},
      {"contains", {Takes::schema, "array", contains_holds}},
      {"minProperties", {Takes::number, "object", at_least}},
      {"maxProperties", {Takes::number, "object", at_most}},
      {"required", {Takes::list, "object", [](const Trial& t) { return t.has_keys(t.rule); }}},
      {"dependentRequired", {Takes::any, "object", dependents_hold}},
      {"properties", {Takes::schemas, "object", properties_hold}},
      {"patternProperties", {Takes::schemas, "object", pattern_properties_hold}},
      {"additionalProperties", {Takes::schema, "object", other_properties_hold}},
      {"propertyNames", {Takes::schema, "object", names_hold}},
      {"allOf",
       {Takes::schemas, nullptr,
        [](const Trial& t) { return t.fitting_rules() == std::ssize(t.rule.items); }}},
      {"anyOf", {Takes::schemas, nullptr, [](const Trial& t) { return t.fitting_rules() > 0; }}},
      {"oneOf", {Takes::schemas, nullptr, [](const Trial& t) { return t.fitting_rules() == 1; }}},
      {"not", {Takes::schema, nullptr, [](const Trial& t) { return !t.fits(t.rule, t.value); }}},
      {"if", {Takes::schema, nullptr, condition_holds}},
      {"then", {Takes::schema, nullptr, nullptr}},
      {"else", {Takes::schema, nullptr, nullptr}},
      {"$ref",
       {Takes::text, nullptr,
        [](const Trial& t) { return t.fits(referred(t.root, t.rule), t.value); }}},
      {"$defs", {Takes::schemas, nullptr, nullptr}},
      {"definitions", {Takes::schemas, nullptr, nullptr}},
  };
  return all;
}

bool Trial::fits(const Value& inner_schema, const Value& inner_value) const {
  if (depth > deepest) {
    throw DataError("a schema refers to itself without end");
  }
  if (inner_schema.type == Type::boolean) {
    return inner_schema.number != 0;
  }
  for (const auto& [name, place] : inner_schema.places) {
    const auto keyword = keywords().find(name);
    if (keyword == keywords().end() || keyword->second.holds == nullptr ||
        (keyword->second.about != nullptr && !has_type(inner_value, keyword->second.about))) {
      continue;
    }
    std::string inner;
    if (!keyword->second.holds(
            {root, inner_schema, inner_schema.items[place], inner_value, depth + 1, inner})) {
      broken = inner.empty() ? fmt::format("{} breaks \"{}\"", excerpt(inner_value.str(), 80), name)
                             : inner;
      return false;
    }
  }
  return true;
}

void check_part(const Value& root, const Value& schema);

void check_keyword(const Value& root, const std::string& name, const Value& rule) {
  using Takes = Keyword::Takes;
  const Takes takes = keywords().at(name).takes;
  const bool by_name = name.ends_with("roperties") || name.find("def") != std::string::npos;
  if ((takes == Takes::number && !rule.is_number()) || (takes == Takes::text && !rule.is_text()) ||
      (takes == Takes::list && !rule.is_list()) ||
      (takes == Takes::schemas && rule.type != (by_name ? Type::dict : Type::list))) {
    throw DataError(fmt::format("its schema's \"{}\" has a value of the wrong type", name));
  }
  if (takes == Takes::schema) {
    check_part(root, rule);
  } else if (takes == Takes::schemas) {
    std::ranges::for_each(rule.items, [&](const Value& inner) { check_part(root, inner); });
  } else if (name == "$ref") {
    referred(root, rule);
  } else if (name == "pattern") {
    const Pattern compiles(rule.text);
  }
}

void check_part(const Value& root, const Value& schema) {
  static const std::vector<std::string> unenforced = split(
      "additionalItems dependencies dependentSchemas unevaluatedItems unevaluatedProperties "
      "minContains maxContains $dynamicRef $recursiveRef",
      ' ');
  if (!schema.is_dict() && schema.type != Type::boolean) {
    throw DataError("a schema must be an object, and " + excerpt(schema.str(), 40) + " is not");
  }
  for (const auto& [name, place] : schema.places) {
    if (std::ranges::count(unenforced, name) > 0) {
      throw DataError(fmt::format("its schema uses \"{}\", which quantgate cannot enforce", name));
    }
    if (keywords().contains(name)) {
      check_keyword(root, name, schema.items[place]);
    }
  }
}

}  // namespace

void check_schema(const PythonValue& schema) {
  check_part(schema, schema);
}

std::optional<std::string> find_violation(const PythonValue& schema, const PythonValue& value) {
  std::string broken = "the schema allows nothing";
  const bool fits = Trial{schema, schema, schema, value, 0, broken}.fits(schema, value);
  return fits ? std::nullopt : std::optional(broken);
}

}  // namespace quantgate::benchlocal
// NOLINTEND(misc-no-recursion)
