#include "cli/completion.hpp"

#include <fmt/core.h>

#include "core/errors.hpp"
#include "core/flag_table.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

std::string bash_script(const std::vector<Command>& commands) {
  std::string flag_cases;
  std::string value_cases;
  for (const Command& command : commands) {
    std::vector<std::string> names = {"--help"};
    for (const Flag& flag : flags_of(command.name)) {
      if (!flag.is_positional()) {
        names.push_back(flag.name);
      }
      if (const auto values = commands::values_of(command.name, flag); !values.empty()) {
        value_cases += fmt::format("    {}:{}) offered={} ;;\n", command.name,
                                   flag.is_positional() ? command.name : flag.name,
                                   shell_quote(join(values, " ")));
      }
    }
    flag_cases += fmt::format("    {}:*:-*) offered='{}' ;;\n", command.name, join(names, " "));
  }
  return fmt::format(R"(_quantgate() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} before=${{COMP_WORDS[COMP_CWORD-1]}} offered=
  ((COMP_CWORD > 1)) || offered='{} --help --version'
  case ${{COMP_WORDS[1]}}:$before in
{}  esac
  ((COMP_CWORD == 1)) || case ${{COMP_WORDS[1]}}:$before:$word in
{}  esac
  COMPREPLY=($(compgen -W "$offered" -- "$word"))
}}
complete -o default -F _quantgate quantgate
)",
                     join(names_of(commands), " "), value_cases, flag_cases);
}

std::string fish_word(const std::string& text) {
  return "'" + replace_all(replace_all(text, "\\", "\\\\"), "'", "\\'") + "'";
}

std::string fish_script(const std::vector<Command>& commands) {
  std::string script;
  for (const Command& command : commands) {
    script += fmt::format("complete -c quantgate -f -n __fish_use_subcommand -a {} -d {}\n",
                          command.name, fish_word(command.description));
    for (const Flag& flag : flags_of(command.name)) {
      const std::vector<std::string> values = commands::values_of(command.name, flag);
      std::string rule = flag.is_positional() ? "" : " -l " + flag.key();
      rule += flag.is_positional() || flag.value_name.empty() ? "" : " -r";
      rule += values.empty() ? "" : " -f -a " + fish_word(join(values, " "));
      if (!rule.empty()) {
        script += fmt::format("complete -c quantgate -n '__fish_seen_subcommand_from {}'{} -d {}\n",
                              command.name, rule, fish_word(flag.help));
      }
    }
  }
  return script;
}

}  // namespace

std::string completion_script(const std::vector<Command>& commands, const Options& given) {
  const std::optional<std::string> shell =
      given.one_of(flag::shell, commands::values_of("completion", flag::shell));
  if (!shell) {
    throw UsageError("completion needs the shell's name; give bash, zsh or fish");
  }
  if (*shell == "fish") {
    return fish_script(commands);
  }
  const char* preamble =
      *shell == "zsh" ? "(( $+functions[compdef] )) || { autoload -U compinit && compinit; }\n"
                        "autoload -U bashcompinit && bashcompinit\n"
                      : "";
  return preamble + bash_script(commands);
}

}  // namespace quantgate
