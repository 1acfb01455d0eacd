#include "core/json.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <nlohmann/json.hpp>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace quantgate {

using Value = nlohmann::json;

struct Json::Access {
  static const Value& get(const Json& json) {
    static const Value null;
    return json.value_ ? *static_cast<const Value*>(json.value_.get()) : null;
  }

  static std::shared_ptr<const void> own(Value value) {
    return std::make_shared<const Value>(std::move(value));
  }

  // A part of a document keeps the whole alive instead of being copied out of it.
  static Json part(const Json& whole, const Value& value) {
    Json json;
    json.value_ = std::shared_ptr<const void>(whole.value_, &value);
    return json;
  }

  static const Value& expect(const Json& json, bool matches, const char* wanted) {
    if (!matches) {
      throw DataError(std::string("expected ") + wanted + ", found " + excerpt(json.dump(), 40));
    }
    return get(json);
  }
};

namespace {

// Calls visit(index, depth) for each character outside strings. A bracket has the depth outside it.
template <class Visit>
void scan_structure(std::string_view text, Visit visit, int deepest = Json::max_depth) {
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      in_string = !in_string;
    } else if (in_string) {
      i += c == '\\' ? 1 : 0;
    } else {
      depth -= c == ']' || c == '}' ? 1 : 0;
      visit(i, depth);
      if ((c == '[' || c == '{') && ++depth > deepest) {
        throw DataError("JSON nested more than " + std::to_string(deepest) + " deep");
      }
    }
  }
}

// Checked before parsing, since copying and printing a value recurse.
void refuse_deep_nesting(std::string_view text, int deepest) {
  scan_structure(
      text, [](size_t, int) {}, deepest);
}

// Of each bare word that is no finite number: NaN, -Infinity, C's -inf, or -1e999.
std::string respell_non_finite(std::string_view text, const char* (*spelling)(double)) {
  std::string result;
  size_t copied = 0;
  size_t end = 0;
  scan_structure(text, [&](size_t i, int) {
    if (i < end) {
      return;
    }
    end = std::min(text.find_first_of(",:[]{}\" \t\r\n", i), text.size());
    const std::string word(text.substr(i, end - i));
    char* rest = nullptr;
    if (const double value = std::strtod(word.c_str(), &rest);
        *rest == '\0' && !std::isfinite(value)) {
      result.append(text.substr(copied, i - copied)).append(spelling(value));
      copied = end;
    }
  });
  return result.append(text.substr(copied));
}

}  // namespace

Json::Json() = default;
Json::Json(bool value) : value_(Access::own(value)) {}
Json::Json(int64_t value) : value_(Access::own(value)) {}
Json::Json(double value) : value_(std::isfinite(value) ? Access::own(value) : nullptr) {}
Json::Json(std::string_view value) : value_(Access::own(to_valid_utf8(value))) {}

Json::Json(const Object& members) {
  Value object = Value::object();
  for (const auto& [key, member] : members) {
    object[to_valid_utf8(key)] = Access::get(member);
  }
  value_ = Access::own(std::move(object));
}

Json::Json(const Array& items) {
  Value array = Value::array();
  for (const Json& item : items) {
    array.push_back(Access::get(item));
  }
  value_ = Access::own(std::move(array));
}

Json Json::parse(std::string_view text, int deepest) {
  refuse_deep_nesting(text, deepest);
  try {
    Json json;
    json.value_ = Access::own(Value::parse(to_valid_utf8(text)));
    return json;
  } catch (const Value::parse_error& error) {
    throw DataError("not valid JSON at byte " + std::to_string(error.byte));
  } catch (const Value::out_of_range&) {
    throw DataError("a JSON number is out of range");
  }
}

std::string Json::dump() const {
  return Access::get(*this).dump();
}

std::string Json::dump_indented() const {
  return Access::get(*this).dump(1);
}

bool Json::is_null() const {
  return Access::get(*this).is_null();
}

bool Json::is_text() const {
  return Access::get(*this).is_string();
}

bool Json::is_array() const {
  return Access::get(*this).is_array();
}

bool Json::is_object() const {
  return Access::get(*this).is_object();
}

Json Json::operator[](std::string_view key) const {
  const Value& value = Access::get(*this);
  const auto found = value.find(key);
  return found == value.end() ? Json() : Access::part(*this, *found);
}

std::string Json::text_or(std::string_view fallback) const {
  return is_text() ? text() : std::string(fallback);
}

std::optional<int64_t> Json::if_integer() const {
  const Value& value = Access::get(*this);
  return value.is_number_integer() ? std::optional(value.get<int64_t>()) : std::nullopt;
}

std::optional<double> Json::if_number() const {
  const Value& value = Access::get(*this);
  return value.is_number() ? std::optional(value.get<double>()) : std::nullopt;
}

Json::Array Json::items_or_none() const {
  return is_array() ? items() : Array();
}

Json Json::at(std::string_view key) const {
  if (!Access::get(*this).contains(key)) {
    throw DataError("the field \"" + std::string(key) + "\" is missing");
  }
  return (*this)[key];
}

bool Json::boolean() const {
  return Access::expect(*this, Access::get(*this).is_boolean(), "true or false").get<bool>();
}

int64_t Json::integer() const {
  return Access::expect(*this, if_integer().has_value(), "a whole number").get<int64_t>();
}

double Json::number() const {
  if (is_null()) {
    return std::numeric_limits<double>::quiet_NaN();
  }
  return Access::expect(*this, if_number().has_value(), "a number").get<double>();
}

std::string Json::text() const {
  return Access::expect(*this, is_text(), "a string").get<std::string>();
}

std::vector<std::string> Json::texts() const {
  std::vector<std::string> result;
  for (const Json& item : items()) {
    result.push_back(item.text());
  }
  return result;
}

std::map<std::string, std::string> Json::texts_by_key() const {
  std::map<std::string, std::string> texts;
  for (const auto& [key, member] : members()) {
    texts[key] = member.text();
  }
  return texts;
}

std::vector<double> Json::numbers() const {
  std::vector<double> result;
  for (const Json& item : items()) {
    result.push_back(item.number());
  }
  return result;
}

Json::Array Json::items() const {
  Array result;
  for (const Value& item : Access::expect(*this, is_array(), "an array")) {
    result.push_back(Access::part(*this, item));
  }
  return result;
}

Json::Object Json::members() const {
  Object result;
  const Value& object = Access::expect(*this, is_object(), "an object");
  for (auto member = object.begin(); member != object.end(); ++member) {
    result.emplace(member.key(), Access::part(*this, member.value()));
  }
  return result;
}

bool Json::operator==(const Json& other) const {
  return value_ == other.value_ || Access::get(*this) == Access::get(other);
}

Json with_default(const Json& object, const std::string& key, const Json& value) {
  Json::Object members = object.members();
  return members.emplace(key, value).second ? members : object;
}

std::string with_null_for_python_floats(std::string_view text) {
  return respell_non_finite(text, [](double) { return "null"; });
}

std::string with_text_for_python_floats(std::string_view text) {
  return respell_non_finite(text, [](double value) {
    if (std::isnan(value)) {
      return R"("NaN")";
    }
    return value < 0 ? R"("-Infinity")" : R"("Infinity")";
  });
}

void for_each_json_member(
    std::string_view object,
    const std::function<void(const std::string& key, std::string_view value)>& visit) {
  object = trim(object);
  if (!object.starts_with('{')) {
    throw DataError("expected a JSON object, found " + excerpt(object, 40));
  }
  size_t start = 1;
  size_t colon = 0;
  bool closed = false;
  scan_structure(object, [&](size_t i, int depth) {
    const bool closes = depth == 0 && i > 0;
    colon = depth == 1 && object[i] == ':' && colon < start ? i : colon;
    if (!closes && (depth != 1 || object[i] != ',')) {
      return;
    }
    const bool empty = closes && trim(object.substr(1, i - 1)).empty();
    if ((colon < start && !empty) || (closes && (object[i] != '}' || i + 1 != object.size()))) {
      throw DataError("not valid JSON at byte " + std::to_string(i));
    }
    if (!empty) {
      visit(Json::parse(object.substr(start, colon - start)).text(),
            object.substr(colon + 1, i - colon - 1));
    }
    start = i + 1;
    closed = closes;
  });
  if (!closed) {
    throw DataError("a JSON object is cut short");
  }
}

}  // namespace quantgate
