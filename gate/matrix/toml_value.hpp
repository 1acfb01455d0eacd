#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/errors.hpp"

namespace quantgate {

// A TOML value that knows its line. The readers throw UsageError with it.
class TomlValue {
 public:
  static constexpr size_t max_bytes = size_t{1} << 20;

  static TomlValue read_file(const std::string& path);

  const std::string& key() const { return key_; }

  // Of a table, in the file's order.
  const std::vector<TomlValue>& members() const;
  const TomlValue* find(std::string_view key) const;

  // Names the nearest of `known` if there is another.
  void allow_only(const std::vector<std::string>& known) const;

  // A string, or a number or a boolean as text.
  std::string text() const;
  std::vector<std::string> texts() const;
  std::map<std::string, std::string> texts_by_key() const;

  // Those of an array of tables. One table counts too.
  std::vector<const TomlValue*> tables() const;

  UsageError error(const std::string& message) const;

 private:
  enum class Kind { scalar, array, table };
  friend struct TomlReader;

  std::string path_;
  size_t line_ = 0;
  std::string key_;
  Kind kind_ = Kind::scalar;
  std::string text_;
  std::vector<TomlValue> children_;
};

}  // namespace quantgate
