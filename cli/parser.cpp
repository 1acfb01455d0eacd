#include <CLI/CLI.hpp>
#include <algorithm>

#include "cli/command.hpp"
#include "cli/version.hpp"
#include "core/environment.hpp"
#include "core/errors.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

void add_flag(CLI::App& app, const Flag& flag) {
  if (flag.takes == Flag::Takes::nothing) {
    app.add_flag(flag.name)->description(flag.help)->disable_flag_override();
    return;
  }
  CLI::Option* option = app.add_option(flag.name)->description(flag.help);
  option->type_name(flag.value_name);
  if (flag.takes == Flag::Takes::optional_value) {
    option->expected(0, 1);
  } else if (flag.takes == Flag::Takes::repeated_value) {
    option->take_all();
    if (!flag.name.starts_with('-')) {
      option->expected(0, -1)->allow_extra_args();
    }
  }
}

void validate(const Flag& flag, const std::string& name, const Options& given) {
  if (flag.range) {
    const auto [least, most] = *flag.range;
    if (const int64_t value = *given.integer(name); value < least || value > most) {
      throw UsageError(flag.name + " is " + std::to_string(value) + "; give a number from " +
                       std::to_string(least) + " to " + std::to_string(most));
    }
  }
  const std::string value = *given.text(name);
  if (!flag.choices.empty() && std::count(flag.choices.begin(), flag.choices.end(), value) == 0) {
    throw UsageError("there is no " + flag.name + " '" + value +
                     "'; give one of: " + join(flag.choices, ", "));
  }
}

Options read_flags(const CLI::App& app, const Command& command) {
  Options given;
  for (const Flag& flag : command.flags) {
    const CLI::Option* option = app.get_option(flag.name);
    if (option->count() > 0) {
      const std::string name = flag.name.substr(flag.name.find_first_not_of('-'));
      given.values[name] = {};
      if (flag.takes != Flag::Takes::nothing) {
        given.values[name] = option->results();
        validate(flag, name, given);
      }
    }
  }
  return given;
}

struct Parsed {
  const Command* command = nullptr;  // none: help was asked for, and has been printed
  Options given;
};

Parsed parse(const std::vector<Command>& commands, const std::vector<std::string>& arguments) {
  CLI::App app("Finds and names silent faults in quantized LLM kernels and servers.", "quantgate");
  app.set_version_flag(
      "--version",
      "quantgate " + tool_version() + (build_commit().empty() ? "" : " (" + build_commit() + ")"));
  app.footer("Exit codes: 0 pass, 1 fail, 2 bad arguments, 3 inconclusive, 4 error.");
  app.require_subcommand(0, 1);
  for (const Command& command : commands) {
    CLI::App* sub = app.add_subcommand(command.name, command.description);
    sub->footer("Examples:\n  " + join(command.examples, "\n  "));
    for (const Flag& flag : command.flags) {
      add_flag(*sub, flag);
    }
  }

  try {
    std::vector<std::string> reversed(arguments.rbegin(), arguments.rend());
    app.parse(reversed);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return {};
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    throw UsageError(std::string(error.what()) + "; see `quantgate " +
                     (chosen.empty() ? "" : chosen.front()->get_name() + " ") + "--help`");
  }

  for (const Command& command : commands) {
    if (app.got_subcommand(command.name)) {
      return {&command, read_flags(*app.get_subcommand(command.name), command)};
    }
  }
  throw UsageError("no command was given; give one of " + join(names_of(commands), ", ") +
                   ", or --help");
}

Parsed parse_nested(const std::vector<Command>& commands,
                    const std::vector<std::string>& arguments) {
  Parsed parsed = parse(commands, arguments);
  if (parsed.command == nullptr) {
    throw UsageError("--help runs nothing; leave it out");
  }
  return parsed;
}

}  // namespace

int dispatch(const std::vector<Command>& commands, const std::vector<std::string>& arguments) {
  const Parsed parsed = parse(commands, arguments);
  return parsed.command == nullptr ? 0 : parsed.command->run({parsed.given, arguments});
}

Options options_in(const std::vector<Command>& commands,
                   const std::vector<std::string>& arguments) {
  return parse_nested(commands, arguments).given;
}

void run_quietly(const std::vector<Command>& commands, const std::vector<std::string>& arguments) {
  const Parsed parsed = parse_nested(commands, arguments);
  parsed.command->run({parsed.given, arguments, true});
}

}  // namespace quantgate
