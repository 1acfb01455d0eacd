#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

// What a run must know of a flag. core/flag_table.hpp has them all.
namespace quantgate {

struct Flag {
  enum Trait : unsigned {
    repeatable = 1U << 0,

    // A flag of the audit has one of these three, for a comparison with that audit.
    fixed = 1U << 1,      // with another value the two would share no prompts
    inherited = 1U << 2,  // the candidate gets the baseline's, unless it is given another
    freed = 1U << 3,      // each side has its own

    changes_on_resume = 1U << 4,  // it says how to reach or to show, and not what to ask
    transient = 1U << 5,          // nor is it stored

    input = 1U << 6,  // a path that is read
    grows = 1U << 7,  // an input that is expected to change
    output = 1U << 8,

    secret = 1U << 9,      // stored without its secret, so a resumed run needs it again
    free_text = 1U << 10,  // stored without any secret, which the run does not need

    // Its checks must give a result. Without this it only sizes them, and they may be skipped.
    demands = 1U << 11,

    judging = 1U << 12,   // of the audit, and of use on a saved run too
    pervades = 1U << 13,  // other checks than its own heed it too, so their reruns keep it

    hub_name = 1U << 14,  // an input that may name a model in the Hub's cache
  };

  using Range = std::pair<int64_t, int64_t>;

  // Lists it among the flags of `commands`, which have spaces between them.
  Flag(const char* commands, const char* its_name, const char* its_value_name, const char* its_help,
       unsigned its_traits = 0, std::initializer_list<const char*> its_checks = {},
       std::optional<Range> its_range = {});

  std::string name;        // "--seed", or "url" for a positional argument
  std::string value_name;  // empty: it takes none; "[FILE]": it may take one
  std::string help;
  unsigned traits = 0;

  // Globs of the checks that it acts on. A run that has none of them gets the first.
  std::vector<std::string> checks;

  std::optional<Range> range;

  // True for any of several.
  bool is(unsigned wanted) const { return (traits & wanted) != 0; }

  bool is_for_a_server() const { return is(fixed | inherited | freed) && !is(judging); }

  bool is_positional() const { return !name.starts_with('-'); }

  // As a record names it.
  std::string key() const { return name.substr(name.find_first_not_of('-')); }

  bool acts_on(const std::string& check_id) const;
};

template <class Value>
struct FlagOf : Flag {
  using Flag::Flag;
};

namespace flag {
using Switch = FlagOf<bool>;
using Integer = FlagOf<int64_t>;
using Number = FlagOf<double>;
using Text = FlagOf<std::string>;
using Texts = FlagOf<std::vector<std::string>>;
using Pairs = FlagOf<std::map<std::string, std::string>>;  // of KEY=VALUE
}  // namespace flag

// In the order of its help.
const std::vector<Flag>& flags_of(const std::string& command);

}  // namespace quantgate
