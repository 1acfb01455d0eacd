#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/json.hpp"

namespace quantgate::benchlocal {

// What Python's json.loads() gives. No JSON library reads that dialect: NaN and 1e999 are numbers,
// integers have any size, half a surrogate pair is text, and keys keep their order.
// NOLINTNEXTLINE(misc-no-recursion): no deeper than parse() allows
struct PythonValue {
  enum class Type { none, boolean, integer, real, text, list, dict };

  Type type = Type::none;
  double number = 0;                     // of a boolean too
  std::string text;                      // or an integer's digits
  std::vector<PythonValue> items;        // or a dict's values
  std::map<std::string, size_t> places;  // of a dict's keys in `items`

  static PythonValue parse(std::string_view json);  // throws DataError
  static PythonValue of(const Json& json) { return parse(json.dump()); }

  bool is_number() const { return type == Type::integer || type == Type::real; }
  bool is_dict() const { return type == Type::dict; }
  bool is_list() const { return type == Type::list; }
  bool is_text() const { return type == Type::text; }

  // Null when it is missing, or this is no dict.
  const PythonValue* find(const std::string& key) const;

  // The same, with None for what is missing.
  const PythonValue& get(const std::string& key) const;

  // "a.b[0]". Null when it leads nowhere.
  const PythonValue* follow(const std::string& path) const;

  // Python's ==, by which true is 1. JSON Schema keeps booleans apart.
  bool equals(const PythonValue& other, bool booleans_apart = false) const;

  std::string str() const;
};

}  // namespace quantgate::benchlocal
