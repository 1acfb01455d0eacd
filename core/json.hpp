#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace quantgate {

// An immutable JSON value, cheap to copy. It keeps nlohmann/json, which costs seconds in every file
// that includes it, inside json.cpp.
//
// A value holds only what a file can: invalid UTF-8 becomes U+FFFD, and NaN and infinity become
// null, on the way in. So a judge sees the same data before and after a run is saved.
class Json {
 public:
  using Object = std::map<std::string, Json>;
  using Array = std::vector<Json>;

  static constexpr int max_depth = 64;

  Json();
  Json(bool value);
  Json(int64_t value);
  Json(double value);
  Json(std::string_view value);
  Json(const char* value) : Json(std::string_view(value)) {}
  Json(const std::string& value) : Json(std::string_view(value)) {}
  Json(const Object& members);
  Json(const Array& items);
  template <std::integral T>
  Json(T value) : Json(static_cast<int64_t>(value)) {}
  template <class T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}
  template <class T>
  Json(const std::vector<T>& items) : Json(Array(items.begin(), items.end())) {}
  template <class T>
  Json(const std::map<std::string, T>& members) : Json(Object(members.begin(), members.end())) {}

  // Throws DataError on bad syntax and on nesting past `deepest`.
  static Json parse(std::string_view text, int deepest = max_depth);
  std::string dump() const;
  std::string dump_indented() const;

  bool is_null() const;
  bool is_text() const;
  bool is_array() const;
  bool is_object() const;

  // For documents that others wrote: null or empty when missing or of another type.
  Json operator[](std::string_view key) const;
  std::string text_or(std::string_view fallback) const;
  std::optional<int64_t> if_integer() const;
  std::optional<double> if_number() const;
  Array items_or_none() const;

  // For documents that we wrote: DataError when missing or of another type.
  Json at(std::string_view key) const;
  bool boolean() const;
  int64_t integer() const;
  double number() const;  // null reads as NaN
  std::string text() const;
  std::vector<std::string> texts() const;
  std::map<std::string, std::string> texts_by_key() const;
  std::vector<double> numbers() const;
  Array items() const;
  Object members() const;

  bool operator==(const Json& other) const;

 private:
  struct Access;
  std::shared_ptr<const void> value_;
};

// An object with this member, unless it has one. Throws DataError.
Json with_default(const Json& object, const std::string& key, const Json& value);

// Python writes NaN, Infinity and -Infinity, which JSON lacks. Throws DataError.
std::string with_null_for_python_floats(std::string_view text);

// The same words in quotes, for a reader that must tell them apart. Throws DataError.
std::string with_text_for_python_floats(std::string_view text);

// For an object too large to hold parsed: gives each member's key and its value's text, which is
// the caller's to parse. Throws DataError.
void for_each_json_member(
    std::string_view object,
    const std::function<void(const std::string& key, std::string_view value)>& visit);

}  // namespace quantgate
