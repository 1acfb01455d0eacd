#include "cli/parser.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "commands/common/version.hpp"
#include "core/environment.hpp"
#include "core/errors.hpp"
#include "core/flags.hpp"
#include "core/text.hpp"
#include "runners/secrets/redaction.hpp"

namespace quantgate {
namespace {

void add_flag(CLI::App& app, const Flag& flag) {
  if (flag.value_name.empty()) {
    app.add_flag(flag.name)->description(flag.help)->disable_flag_override();
    return;
  }
  CLI::Option* option = app.add_option(flag.name)->description(flag.help);
  option->type_name(flag.value_name);
  if (flag.value_name.ends_with(']')) {
    option->expected(0, 1);
  } else if (flag.is(Flag::repeatable)) {
    option->take_all();
    if (flag.is_positional()) {
      option->expected(0, -1)->allow_extra_args();
    }
  }
}

Options read_flags(const CLI::App& app, const Command& command) {
  Options given;
  for (const Flag& flag : flags_of(command.name)) {
    const CLI::Option* option = app.get_option(flag.name);
    if (option->count() > 0) {
      given.add(flag, flag.value_name.empty() ? std::vector<std::string>() : option->results());
    }
  }
  return given;
}

// What follows an unknown flag may be a key, so only the flag is named.
std::string unexpected(const std::vector<std::string>& words) {
  const auto found = std::ranges::find_if(words, [](auto& word) { return word.starts_with('-'); });
  if (found == words.end()) {
    return "there are words that no flag takes: " + excerpt(join(words, " "), 200);
  }
  const std::string flag = found->substr(0, found->starts_with("--") ? found->find('=') : 2);
  return "there is no flag " + flag +
         (names_a_secret(flag) ? "; export the key, and name its variable with --api-key-env" : "");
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
    for (const Flag& flag : flags_of(command.name)) {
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
    const bool is_extra = dynamic_cast<const CLI::ExtrasError*>(&error) != nullptr;
    throw UsageError((is_extra ? unexpected(app.remaining(true)) : error.what()) +
                     "; see `quantgate " +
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

}  // namespace

int dispatch(const std::vector<Command>& commands, const std::vector<std::string>& arguments) {
  const Parsed parsed = parse(commands, arguments);
  return parsed.command == nullptr ? 0 : parsed.command->run({parsed.given, arguments});
}

Options parse_flags(const std::string& command, const std::vector<std::string>& words) {
  std::vector<std::string> arguments = words;
  arguments.insert(arguments.begin(), command);
  const std::vector<Command> only = {{command}};
  const Parsed parsed = parse(only, arguments);
  if (parsed.command == nullptr) {
    throw UsageError("--help runs nothing; leave it out");
  }
  return parsed.given;
}

}  // namespace quantgate
