#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "core/json.hpp"
#include "core/random.hpp"

// What scenarios are made of. Compilers evaluate a call's arguments and an operator's operands in
// different orders, so draw once in a statement, or in a braced list, which runs left to right.
namespace quantgate {

enum class Tier { easy, medium, hard };

std::string_view name_of(Tier tier);

using Words = std::vector<std::string>;
using Numbers = std::vector<int64_t>;

class TaskRandom {
 public:
  TaskRandom(Random random, Tier tier) : random_(random), tier_(tier) {}

  bool easy() const { return tier_ == Tier::easy; }
  bool hard() const { return tier_ == Tier::hard; }
  int64_t by_tier(int64_t if_easy, int64_t if_medium, int64_t if_hard) const;

  int64_t between(int64_t least, int64_t most);
  bool one_in(int64_t times) { return between(1, times) == 1; }
  Numbers numbers(int64_t count, int64_t least, int64_t most);
  Numbers distinct(int64_t count, int64_t least, int64_t most);

  template <class T>
  T pick(const std::vector<T>& choices) {
    return random_.pick(choices);
  }
  std::string one_of(std::string_view choices);  // "a|b|c"

  template <class T>
  std::vector<T> shuffled(const std::vector<T>& items) {
    std::vector<T> all;
    for (const size_t index : random_.permutation(items.size())) {
      all.push_back(items[index]);
    }
    return all;
  }

  // Each is one word of ASCII letters, and none comes twice.
  Words names(int64_t count);   // up to 48
  Words nouns(int64_t count);   // up to 72; the plural adds an s
  Words cities(int64_t count);  // up to 32

  std::string name() { return names(1)[0]; }
  std::string noun() { return nouns(1)[0]; }
  std::string city() { return cities(1)[0]; }
  std::string full_name();
  std::string company();
  std::string sentence();

  Words codes(int64_t count, std::string_view prefix);  // "INV-48213"
  std::string code(std::string_view prefix) { return codes(1, prefix)[0]; }
  std::string hex(int64_t digits);

  // Counted from 1970, in 2024 to 2026.
  int64_t day() { return between(19'730, 20'700); }

  Random& random() { return random_; }

 private:
  Words some(int64_t count, const Words& all);

  Random random_;
  Tier tier_;
};

// Puts the values in place of %1 to %9: text as it is, and anything else as JSON.
std::string fill(std::string_view text, std::initializer_list<Json> values);

// Each with a line end.
std::string as_lines(const Words& lines);

std::string money(int64_t cents);         // "12.50"
Json dollars(int64_t cents);              // 12.5
std::string clock_time(int64_t minutes);  // "09:05"
std::string iso_date(int64_t day);
std::string long_date(int64_t day);  // "5 March 2025"
std::string weekday(int64_t day);
std::string upper_case(std::string text);

}  // namespace quantgate
