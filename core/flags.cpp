#include "core/flags.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

std::map<std::string, std::vector<Flag>>& by_command() {
  static std::map<std::string, std::vector<Flag>> all;
  return all;
}

}  // namespace

Flag::Flag(const char* commands, const char* its_name, const char* its_value_name,
           const char* its_help, unsigned its_traits, std::initializer_list<const char*> its_checks,
           std::optional<Range> its_range)
    : name(its_name),
      value_name(its_value_name),
      help(its_help),
      traits(its_traits),
      checks(its_checks.begin(), its_checks.end()),
      range(std::move(its_range)) {
  for (const std::string& command : split(commands, ' ')) {
    by_command()[command].push_back(*this);
  }
}

bool Flag::acts_on(const std::string& check_id) const {
  return std::ranges::any_of(checks,
                             [&](const std::string& glob) { return matches(glob, check_id); });
}

const std::vector<Flag>& flags_of(const std::string& command) {
  static const std::vector<Flag> none;
  return by_command().contains(command) ? by_command().at(command) : none;
}

}  // namespace quantgate
