#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace quantgate {

// What the user asked of a run, by flag name without dashes.
// A record keeps these, so that it can be resumed and can print the command that reruns a check.
struct Options {
  std::map<std::string, std::vector<std::string>> values;

  static bool is_positional(const std::string& name) {
    return name == "url" || name == "folder" || name == "files";
  }

  // A flag that takes no value has an empty list.
  bool has(const std::string& name) const { return values.contains(name); }
  std::vector<std::string> all(const std::string& name) const;
  std::optional<std::string> text(const std::string& name) const;
  std::optional<int64_t> integer(const std::string& name) const;  // throws UsageError
  std::optional<double> number(const std::string& name) const;    // throws UsageError

  // Of a repeated KEY=VALUE flag. `example` is for the UsageError.
  std::map<std::string, std::string> pairs(const std::string& name, std::string_view example) const;

  // As typed into a shell: "quantgate audit http://host:8000/v1 --seed 1".
  std::string command_line(const std::string& command) const;
};

}  // namespace quantgate
