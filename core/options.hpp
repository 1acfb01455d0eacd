#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/flags.hpp"

namespace quantgate {

// What the user asked of a run. A record keeps it as it was typed, so that the run can be resumed
// and can print the command that reruns a check. The readers throw UsageError.
struct Options {
  std::map<std::string, std::vector<std::string>> values;  // by Flag::key(); none for a switch

  bool operator[](const flag::Switch& flag) const { return has(flag); }
  std::optional<int64_t> operator[](const flag::Integer& flag) const { return integer(flag); }
  std::optional<double> operator[](const flag::Number& flag) const;
  std::optional<std::string> operator[](const flag::Text& flag) const { return last(flag); }
  std::vector<std::string> operator[](const flag::Texts& flag) const { return all(flag); }
  std::map<std::string, std::string> operator[](const flag::Pairs& flag) const;

  std::optional<std::string> one_of(const flag::Text& flag,
                                    const std::vector<std::string>& choices) const;

  // For a flag of any type.
  bool has(const Flag& flag) const { return values.contains(flag.key()); }
  std::vector<std::string> all(const Flag& flag) const;
  std::optional<std::string> last(const Flag& flag) const;
  void set(const Flag& flag, const std::string& value) { values[flag.key()] = {value}; }
  void set_all(const Flag& flag, std::vector<std::string> given);
  void erase(const Flag& flag) { values.erase(flag.key()); }

  // Throws UsageError for a value out of range, and for a second where a flag takes one.
  void add(const Flag& flag, const std::vector<std::string>& given = {});

  // As a command line: the command, its arguments, and then its flags.
  std::vector<std::string> words(const std::string& command) const;

  // As typed into a shell: "quantgate audit http://host:8000/v1 --seed 1".
  std::string command_line(const std::string& command) const;

 private:
  std::optional<int64_t> integer(const Flag& flag) const;
};

}  // namespace quantgate
