#include "core/options.hpp"

#include <fmt/core.h>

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

std::optional<double> Options::number(const std::string& name) const {
  const std::optional<std::string> digits = text(name);
  const std::optional<double> value = digits ? parse_number(*digits) : std::nullopt;
  if (digits && !value) {
    throw UsageError("--" + name + " is \"" + *digits + "\"; give a decimal number, like 0.05");
  }
  return value;
}

std::map<std::string, std::string> Options::pairs(const std::string& name,
                                                  std::string_view example) const {
  std::map<std::string, std::string> found;
  for (const std::string& pair : all(name)) {
    const size_t equals = pair.find('=');
    if (equals == 0 || equals == std::string::npos || equals + 1 == pair.size()) {
      throw UsageError(fmt::format("--{} is '{}'; give KEY=VALUE, as in {}", name, pair, example));
    }
    found[pair.substr(0, equals)] = pair.substr(equals + 1);
  }
  return found;
}

std::string Options::command_line(const std::string& command) const {
  std::string line = "quantgate " + shell_quote(command);
  for (const auto& [name, given] : values) {
    for (const std::string& value : given) {
      line += is_positional(name) ? " " + shell_quote(value) : "";
    }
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
