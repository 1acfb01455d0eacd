#include "core/options.hpp"

#include <charconv>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace quantgate {

std::vector<std::string> Options::all(const std::string& name) const {
  const auto found = values.find(name);
  return found == values.end() ? std::vector<std::string>() : found->second;
}

std::optional<std::string> Options::text(const std::string& name) const {
  const std::vector<std::string> given = all(name);
  return given.empty() ? std::nullopt : std::optional(given.back());
}

std::optional<int64_t> Options::integer(const std::string& name) const {
  const std::optional<std::string> digits = text(name);
  if (!digits) {
    return std::nullopt;
  }
  int64_t value = 0;
  const char* end = digits->data() + digits->size();
  const auto parsed = std::from_chars(digits->data(), end, value);
  if (parsed.ec != std::errc() || parsed.ptr != end) {
    throw UsageError("--" + name + " is \"" + *digits + "\"; give a whole decimal number");
  }
  return value;
}

std::string Options::command_line(const std::string& command) const {
  std::string line = "quantgate " + shell_quote(command);
  for (const auto& [name, given] : values) {
    line += is_positional(name) && !given.empty() ? " " + shell_quote(given.back()) : "";
  }
  for (const auto& [name, given] : values) {
    line += given.empty() ? " " + shell_quote("--" + name) : "";
    for (const std::string& value : given) {
      line += is_positional(name) ? "" : " " + shell_quote("--" + name) + " " + shell_quote(value);
    }
  }
  return line;
}

}  // namespace quantgate
