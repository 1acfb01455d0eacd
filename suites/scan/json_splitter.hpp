#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "core/json.hpp"

namespace quantgate::capture {

struct JsonRow {
  Json json;
  std::string_view text;
  size_t line = 0;  // where it begins
  bool is_item = false;
  std::optional<std::string> problem;  // why it is no JSON
};

// Finds the values in JSON that comes a piece at a time, however they are laid out, and holds only
// one of them. One that is torn does not take the next ones with it.
class JsonSplitter {
 public:
  // With `opens_arrays`, an outermost array gives its items.
  JsonSplitter(bool opens_arrays, std::function<void(const JsonRow&)> take)
      : opens_arrays_(opens_arrays), take_(std::move(take)) {}

  // Takes a line or a part of one. Returns the rest, from where no value can begin.
  std::string_view feed(std::string_view text, size_t line);

  // Nothing that is open will be closed.
  void finish();

 private:
  size_t continue_value(std::string_view text);
  bool ends_value(char c);
  void end_value();

  bool opens_arrays_;
  std::function<void(const JsonRow&)> take_;
  std::string value_;
  size_t first_line_ = 0;
  size_t line_ = 0;
  int64_t depth_ = 0;
  char last_ = 0;  // outside strings, and not a blank
  bool in_array_ = false;
  bool in_string_ = false;
  bool is_escaped_ = false;
};

}  // namespace quantgate::capture
