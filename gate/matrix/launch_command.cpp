#include "gate/matrix/launch_command.hpp"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>

#include "core/text.hpp"

namespace quantgate {
namespace {

struct SimpleCommand {
  std::string after;  // the operator before it
  std::string text;
  std::string comment;
};

// The last one is empty if the line ends in an operator.
std::vector<SimpleCommand> simple_commands(const std::string& line) {
  static const RE2 token(
      R"re((?s)(&&|\|\||[;|\n]|&)|((?:^|[ \t]+)#[^\n]*)|)re"
      R"re(((?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|\$\([^)]*\)|[<>]&|[^\s;&|])+|.))re");
  std::vector<SimpleCommand> commands(1);
  re2::StringPiece rest(line);
  std::string separator;
  std::string comment;
  for (std::string word;
       !rest.empty() && RE2::Consume(&rest, token, &separator, &comment, &word);) {
    const bool redirects = separator == "&" && rest.starts_with(">");
    if (!separator.empty() && !redirects) {
      commands.push_back({.after = separator});
    } else {
      commands.back().text += separator + word;
      commands.back().comment += comment;
    }
  }
  for (SimpleCommand& command : commands) {
    command.text = trim(command.text);
  }
  return commands;
}

bool has(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

// Why words at the end of the line would miss the server. Its port tells which command that is.
std::string why_the_end_is_no_place(const std::vector<SimpleCommand>& commands,
                                    const std::string& url) {
  static const RE2 script(R"((?s)\b\w{0,2}sh\b.*\s-\w*c\s+(?:'[^']*\s|"[^"]*\s))");
  static const RE2 no_server(R"(^(?:(?:done|fi|esac|wait|sleep|tail|echo)\b|[})])|\s[})]$|<<)");
  static const RE2 assignment(R"((?:export\s+)?\w+=\S*)");
  const SimpleCommand& last = commands.back();
  if (!last.comment.empty()) {
    return "its launch ends in a comment";
  }
  if (RE2::PartialMatch(last.text, script) && !has(last.text, "$@") && !has(last.text, "$*")) {
    return "its launch ends in a quoted script";
  }
  std::string port = "{port}";
  RE2::PartialMatch(url, R"(:(\d{3,5})(?:/|$))", &port);
  const auto names_the_port = [&](const SimpleCommand& command) {
    return has(command.text, port) && !RE2::FullMatch(command.text, assignment);
  };
  const bool is_another = last.text.empty() || last.after.starts_with('|') ||
                          RE2::PartialMatch(last.text, no_server) ||
                          (!names_the_port(last) &&
                           (last.after == "&" || std::ranges::any_of(commands, names_the_port)));
  return is_another ? "the last command of its launch is not the server's" : "";
}

bool starts_a_container(const std::string& command) {
  static const RE2 container(R"(\b(?:docker|podman)\s+(?:container\s+)?(?:run|exec)\b)");
  return RE2::PartialMatch(command, container);
}

}  // namespace

std::string variable_kept_from(const std::string& step, const std::string& launch) {
  static const RE2 set(R"((?:^|[\s;'"=])((?:VLLM|SGLANG|SGL|FLASHINFER)_\w+)(=\S*)?)");
  static const RE2 chooses_no_kernel(R"(.*_(?:KEY|TOKEN|PORT|IP|LOG\w*|DEV_MODE|STATS|ROOT))");
  const auto unquoted = [](const std::string& text) {
    return replace_all(replace_all(text, "'", ""), "\"", "");
  };
  const std::string step_words = unquoted(step) + " ";
  const bool step_inherits = !starts_a_container(step);
  re2::StringPiece rest(launch);
  for (std::string name, value; RE2::FindAndConsume(&rest, set, &name, &value);) {
    // One with no value is the gate's own, which only a container does not inherit.
    const bool is_inherited = value.empty() && step_inherits;
    const std::string setting = unquoted(name + value);
    if (!is_inherited && !RE2::FullMatch(name, chooses_no_kernel) &&
        !has(step_words, setting + " ")) {
      return setting;
    }
  }
  return "";
}

std::string variable_left_outside(const Arm& arm) {
  static const RE2 of_the_client(R"((?:DOCKER|CONTAINERS?|XDG)_\w+|PATH|HOME)");
  const std::string text = arm.command() + " " + arm.teardown;
  if (!starts_a_container(arm.launch) || has(text, "--env-file") || has(text, "--env-host")) {
    return "";
  }
  for (const auto& [name, value] : arm.env) {
    if (!has(text, name) && !RE2::FullMatch(name, of_the_client)) {
      return name;
    }
  }
  return "";
}

std::optional<std::string> engine_flags_in(const std::string& command) {
  static const RE2 engine(
      R"((?s).*(?:vllm\s+serve|sglang\s+serve|launch_server|api_server|vllm-openai\S*)(.*))");
  static const RE2 redirection(R"(\s(?:\d?|&)>>?&?\s*\S+)");
  for (const SimpleCommand& one : simple_commands(command)) {
    if (std::string rest; RE2::FullMatch(replace_all(one.text, "\\\n", " "), engine, &rest)) {
      RE2::GlobalReplace(&rest, redirection, "");
      return replace_all(trim(rest.substr(std::min(rest.find(" -"), rest.size()))), "{port}",
                         "8000");
    }
  }
  return std::nullopt;
}

std::string why_not_served_as_written(const Arm& arm) {
  const std::vector<SimpleCommand> args = simple_commands(arm.args);
  if (args.size() > 1 || !args.front().comment.empty()) {
    return "its args hold a comment or one of ; & |, which would end the command; quote it, or "
           "move "
           "it to launch";
  }
  const std::vector<SimpleCommand> commands = simple_commands(arm.launch);
  for (const char* place : {"{args}", "{kv_dtype}"}) {
    const auto holds_it = [&](const SimpleCommand& command) { return has(command.text, place); };
    if (has(arm.launch, place) && std::ranges::none_of(commands, holds_it)) {
      return fmt::format("its launch has {} only in a comment; put it among the server's flags",
                         place);
    }
  }
  for (const SimpleCommand& command : commands) {
    if (command.text.starts_with('-') || (command.after == "\n" && command.text == "{args}")) {
      return "a line of its launch has flags and no command; end the line before it with a "
             "backslash";
    }
  }
  if (!arm.args.empty() && !has(arm.launch, "{args}")) {
    if (const std::string why = why_the_end_is_no_place(commands, arm.url); !why.empty()) {
      return why + ", so its args would not reach the server; put {args} where they belong";
    }
  }
  const std::string variable = variable_left_outside(arm);
  return variable.empty()
             ? ""
             : fmt::format("its container would not get {0}; add --env {0} to its launch",
                           excerpt(variable, 60));
}

}  // namespace quantgate
