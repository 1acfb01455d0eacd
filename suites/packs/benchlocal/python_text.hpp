#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

// benchlocal's verdicts turn on what Python does with text. All text here is valid UTF-8.
namespace quantgate::benchlocal {

// A pattern of Python's `re`, on PCRE2. `flags` holds any of i, m and s.
// Throws DataError for a bad pattern, and for a search that backtracks without end.
class Pattern {
 public:
  explicit Pattern(std::string_view python, std::string_view flags = "");

  bool is_in(std::string_view text) const;

  // The first group of each match, or the match if there is no group.
  std::vector<std::string> find_all(std::string_view text) const;

  std::string replace(std::string_view text, std::string_view with) const;

 private:
  struct Match {
    std::string_view whole;
    std::string_view group;
  };
  std::vector<Match> matches(std::string_view text, size_t most) const;

  std::shared_ptr<void> code_;
};

std::string strip(std::string_view text);
std::string lower(std::string_view text);
bool is_title_case(std::string_view text);

// Stripped and not blank. `all_breaks` is str.splitlines(), which also breaks at form feeds and
// more.
std::vector<std::string> filled_lines(std::string_view text, bool all_breaks);

// Stripped, and without a code fence that wraps all of it.
std::string unfence(std::string_view text);

// Digits of any script, with a sign, commas and a point.
double to_float(std::string_view number);

}  // namespace quantgate::benchlocal
