#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace quantgate {

// A byte inside a UTF-8 character, after its first.
bool is_continuation(char byte);

struct Character {
  char32_t code_point = 0;
  size_t length = 0;  // 0: not valid UTF-8
};

// `text` must not be empty.
Character first_character(std::string_view text);

// Replaces each byte that is not part of a UTF-8 character by U+FFFD.
std::string to_valid_utf8(std::string_view text);

// Spells out line breaks, escape codes and direction overrides, so that text from a server or a
// file stays text on one line of a terminal.
std::string printable(std::string_view text);

// At most `limit` bytes, cut between characters, with "..." where the rest was.
std::string excerpt(std::string_view text, size_t limit);

std::string_view without_bom(std::string_view text);
std::string_view trim(std::string_view text);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

// Of ASCII letters.
std::string lower_case(std::string_view text);

// Empty parts included.
std::vector<std::string> split(std::string_view text, char separator);

// Without their line ends, which may be CRLF.
std::vector<std::string_view> lines_of(std::string_view text);

// The whole text as a finite number.
std::optional<double> parse_number(std::string_view text);

// "1 reply", "3 replies".
std::string count_of(size_t count, std::string_view one, std::string_view many);

// "2,049"
std::string with_commas(int64_t number);

// "a, b and c"
std::string in_prose(std::vector<std::string> items);

// The fewest edits away.
std::string nearest(const std::string& word, const std::vector<std::string>& known);

// One word for a POSIX shell.
std::string shell_quote(std::string_view word);

std::string to_hex(std::span<const uint8_t> bytes);
std::vector<uint8_t> from_hex(std::string_view hex);  // throws DataError

template <class Range>
std::vector<std::string> names_of(const Range& all) {
  std::vector<std::string> names;
  names.reserve(all.size());
  for (const auto& one : all) {
    names.emplace_back(one.name);
  }
  return names;
}

}  // namespace quantgate
