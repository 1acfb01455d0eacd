#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace quantgate {

// A pattern of Python's `re`, on PCRE2. Text must be valid UTF-8. `flags` holds any of i, m and s.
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

}  // namespace quantgate
