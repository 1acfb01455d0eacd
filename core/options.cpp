#include "core/options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace quantgate {

std::vector<std::string> Options::all(const Flag& flag) const {
  return has(flag) ? values.at(flag.key()) : std::vector<std::string>();
}

std::optional<std::string> Options::last(const Flag& flag) const {
  const std::vector<std::string> given = all(flag);
  return given.empty() ? std::nullopt : std::optional(given.back());
}

std::optional<int64_t> Options::integer(const Flag& flag) const {
  const std::optional<std::string> digits = last(flag);
  if (!digits) {
    return std::nullopt;
  }
  int64_t value = 0;
  const char* end = digits->data() + digits->size();
  const auto parsed = std::from_chars(digits->data(), end, value);
  if (parsed.ec != std::errc() || parsed.ptr != end) {
    throw UsageError(flag.name + " is \"" + *digits + "\"; give a whole decimal number");
  }
  if (const auto [least, most] = flag.range.value(); value < least || value > most) {
    throw UsageError(
        fmt::format("{} is {}; give a number from {} to {}", flag.name, value, least, most));
  }
  return value;
}

std::optional<double> Options::operator[](const flag::Number& flag) const {
  const std::optional<std::string> digits = last(flag);
  const std::optional<double> value = digits ? parse_number(*digits) : std::nullopt;
  if (digits && !value) {
    throw UsageError(flag.name + " is \"" + *digits + "\"; give a decimal number, like 0.05");
  }
  return value;
}

std::map<std::string, std::string> Options::operator[](const flag::Pairs& flag) const {
  std::map<std::string, std::string> found;
  for (const std::string& pair : all(flag)) {
    const size_t equals = pair.find('=');
    if (equals == 0 || equals == std::string::npos || equals + 1 == pair.size()) {
      throw UsageError(fmt::format("{} is '{}'; give KEY=VALUE", flag.name, pair));
    }
    found[pair.substr(0, equals)] = pair.substr(equals + 1);
  }
  return found;
}

std::optional<std::string> Options::one_of(const flag::Text& flag,
                                           const std::vector<std::string>& choices) const {
  std::optional<std::string> value = last(flag);
  if (value && std::ranges::count(choices, *value) == 0) {
    throw UsageError(fmt::format("there is no {} '{}'; give one of: {}", flag.name, *value,
                                 join(choices, ", ")));
  }
  return value;
}

void Options::set_all(const Flag& flag, std::vector<std::string> given) {
  values[flag.key()] = std::move(given);
}

void Options::add(const Flag& flag, const std::vector<std::string>& given) {
  if (!given.empty() && has(flag) && !flag.is(Flag::repeatable)) {
    throw UsageError(flag.name + " is given twice; keep one");
  }
  std::ranges::copy(given, std::back_inserter(values[flag.key()]));
  if (flag.range) {
    integer(flag);
  }
}

std::vector<std::string> Options::words(const std::string& command) const {
  std::vector<std::string> arguments = {command};
  std::vector<std::string> flags;
  for (const auto& [key, given] : values) {
    if (std::ranges::count(flags_of(command), key, &Flag::name) > 0) {
      arguments.insert(arguments.end(), given.begin(), given.end());
      continue;
    }
    flags.resize(flags.size() + (given.empty() ? 1 : 0), "--" + key);
    for (const std::string& value : given) {
      flags.insert(flags.end(), {"--" + key, value});
    }
  }
  arguments.insert(arguments.end(), flags.begin(), flags.end());
  return arguments;
}

std::string Options::command_line(const std::string& command) const {
  std::string line = "quantgate";
  for (const std::string& word : words(command)) {
    line += " " + shell_quote(word);
  }
  return line;
}

}  // namespace quantgate
