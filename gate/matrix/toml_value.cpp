#include "gate/matrix/toml_value.hpp"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>

#include "core/files.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

constexpr size_t max_depth = 8;
constexpr ptrdiff_t max_dots_a_line = 256;

std::string scalar_text(const toml::node& node) {
  if (const auto* number = node.as_floating_point()) {
    return fmt::format("{}", number->get());
  }
  if (const auto* whole = node.as_integer()) {
    return std::to_string(whole->get());
  }
  if (const auto* truth = node.as_boolean()) {
    return truth->get() ? "true" : "false";
  }
  return node.value_or(std::string());
}

}  // namespace

struct TomlReader {
  std::string path;

  // NOLINTNEXTLINE(misc-no-recursion): max_depth bounds it
  TomlValue read(const toml::node& node, std::string_view key, size_t line, size_t depth) const {
    TomlValue value;
    value.path_ = path;
    value.line_ = std::max<size_t>(line, 1);
    value.key_ = key;
    if (depth > max_depth) {
      throw value.error(fmt::format("it nests deeper than {} levels; flatten it", max_depth));
    }
    if (const toml::table* table = node.as_table()) {
      value.kind_ = TomlValue::Kind::table;
      for (const auto& [name, member] : *table) {
        value.children_.push_back(read(member, name.str(), name.source().begin.line, depth + 1));
      }
      std::ranges::stable_sort(value.children_, {}, &TomlValue::line_);
    } else if (const toml::array* array = node.as_array()) {
      value.kind_ = TomlValue::Kind::array;
      for (const toml::node& item : *array) {
        value.children_.push_back(read(item, key, item.source().begin.line, depth + 1));
      }
    } else if (node.is_date() || node.is_time() || node.is_date_time()) {
      throw value.error(fmt::format("{} is a date or a time; put it in quotes", key));
    } else {
      value.text_ = scalar_text(node);
    }
    return value;
  }
};

TomlValue TomlValue::read_file(const std::string& path) {
  const std::string text = read_text_file(path, max_bytes);
  // The library limits the nesting of values, but not of dotted keys.
  const std::vector<std::string_view> lines = lines_of(text);
  for (size_t i = 0; i < lines.size(); ++i) {
    if (std::ranges::count(lines[i], '.') > max_dots_a_line) {
      throw UsageError(
          fmt::format("{}:{}: the line has over {} dots; split it", path, i + 1, max_dots_a_line));
    }
  }
  try {
    return TomlReader{path}.read(toml::parse(text), "the file", 1, 0);
  } catch (const toml::parse_error& error) {
    throw UsageError(fmt::format("{}:{}: {}; correct the TOML", path, error.source().begin.line,
                                 error.description()));
  }
}

const std::vector<TomlValue>& TomlValue::members() const {
  if (kind_ != Kind::table) {
    throw error(
        fmt::format("{0} is not a table; write [{0}], or {0} = {{ key = \"value\" }}", key_));
  }
  return children_;
}

const TomlValue* TomlValue::find(std::string_view key) const {
  const auto found = std::ranges::find(members(), key, &TomlValue::key_);
  return found == children_.end() ? nullptr : &*found;
}

void TomlValue::allow_only(const std::vector<std::string>& known) const {
  for (const TomlValue& member : members()) {
    if (std::ranges::count(known, member.key_) == 0) {
      throw member.error(fmt::format("there is no key '{}' in {}; did you mean '{}'?",
                                     excerpt(member.key_, 60), key_, nearest(member.key_, known)));
    }
  }
}

std::string TomlValue::text() const {
  if (kind_ != Kind::scalar) {
    throw error(fmt::format("{} is a list or a table; give it one value", key_));
  }
  return text_;
}

std::vector<std::string> TomlValue::texts() const {
  if (kind_ != Kind::array) {
    throw error(fmt::format(R"({0} is not a list; write {0} = ["one", "two"])", key_));
  }
  std::vector<std::string> all;
  all.reserve(children_.size());
  for (const TomlValue& item : children_) {
    all.push_back(item.text());
  }
  return all;
}

std::map<std::string, std::string> TomlValue::texts_by_key() const {
  std::map<std::string, std::string> all;
  for (const TomlValue& member : members()) {
    all[member.key_] = member.text();
  }
  return all;
}

std::vector<const TomlValue*> TomlValue::tables() const {
  std::vector<const TomlValue*> all;
  all.reserve(children_.size());
  for (const TomlValue& item : children_) {
    all.push_back(&item);
  }
  return kind_ == Kind::array ? all : std::vector{this};
}

UsageError TomlValue::error(const std::string& message) const {
  UsageError located(fmt::format("{}:{}: {}", path_, line_, message));
  return located;
}

}  // namespace quantgate
