#include "suites/scan/json_splitter.hpp"

#include <fmt/core.h>

#include <utility>

#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/text.hpp"

namespace quantgate::capture {
namespace {

bool is_one_of(char c, std::string_view all) {
  return all.find(c) != std::string_view::npos;
}

JsonRow parsed(std::string_view text, size_t line, bool is_item) {
  JsonRow row{.text = text, .line = line, .is_item = is_item};
  try {
    row.json = Json::parse(with_null_for_python_floats(text));
  } catch (const DataError& error) {
    row.problem = error.what();
  }
  return row;
}

}  // namespace

std::string_view JsonSplitter::feed(std::string_view text, size_t line) {
  const bool starts_a_row = std::exchange(line_, line) != line && text.starts_with('{');
  if (starts_a_row && !value_.empty() && !is_one_of(last_, "[,:")) {
    end_value();
  }
  while (!text.empty()) {
    const char c = text.front();
    size_t used = 1;
    if (!value_.empty()) {
      used = continue_value(text);
    } else if (in_array_ ? c == ']' : c == '[' && opens_arrays_) {
      in_array_ = !in_array_;
    } else if (!is_one_of(c, " \t\r\n,")) {
      if (!in_array_ && !is_one_of(c, "{[\"")) {
        break;
      }
      first_line_ = line;
      used = continue_value(text);
    }
    text.remove_prefix(used);
  }
  return text;
}

void JsonSplitter::finish() {
  if (!value_.empty()) {
    end_value();
  } else if (in_array_) {
    take_({.line = line_, .is_item = true, .problem = "the array is never closed"});
  }
  in_array_ = false;
}

size_t JsonSplitter::continue_value(std::string_view text) {
  size_t used = 0;
  bool has_ended = false;
  for (; used < text.size() && !has_ended; ++used) {
    // A number or a word ends before what follows it.
    if (depth_ == 0 && !in_string_ && is_one_of(text[used], ",]\n")) {
      has_ended = true;
      break;
    }
    has_ended = ends_value(text[used]);
  }
  value_.append(text.substr(0, used));
  if (value_.size() > max_file_bytes) {
    throw DataError(fmt::format("the value at line {} is over the limit of {} MiB", first_line_,
                                max_file_bytes >> 20));
  }
  if (has_ended) {
    end_value();
  }
  return used;
}

bool JsonSplitter::ends_value(char c) {
  if (in_string_) {
    in_string_ = c != '"' || is_escaped_;
    is_escaped_ = c == '\\' && !is_escaped_;
    return c == '\n' || (!in_string_ && depth_ == 0);
  }
  last_ = is_one_of(c, " \t\r\n") ? last_ : c;
  in_string_ = c == '"';
  depth_ += c == '{' || c == '[' ? 1 : 0;
  return (c == '}' || c == ']') && --depth_ <= 0;
}

void JsonSplitter::end_value() {
  const JsonRow row = parsed(value_, first_line_, in_array_);
  take_(row);
  // A row that is torn after a colon or a comma looks as if the next line were a part of it.
  const std::vector<std::string_view> lines =
      row.problem ? lines_of(value_) : std::vector<std::string_view>();
  for (size_t i = 1; i < lines.size(); ++i) {
    if (!lines[i].starts_with('{')) {
      continue;
    }
    if (const JsonRow next = parsed(lines[i], first_line_ + i, in_array_); !next.problem) {
      take_(next);
    }
  }
  value_.clear();
  depth_ = 0;
  in_string_ = is_escaped_ = false;
}

}  // namespace quantgate::capture
