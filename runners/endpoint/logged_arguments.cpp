#include "runners/endpoint/logged_arguments.hpp"

#include <re2/re2.h>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

// A string, a word or one other character, in JSON's spelling.
std::string as_json(const std::string& token) {
  if (token.size() > 1 && token.starts_with('\'')) {
    const std::string text = replace_all(token.substr(1, token.size() - 2), "\\'", "'");
    return '"' + replace_all(text, "\"", "\\\"") + '"';
  }
  if (token == "True" || token == "False") {
    return lower_case(token);
  }
  return token == "None" ? "null" : token;
}

void add_member(const std::vector<std::string>& tokens, LoggedArguments& arguments) {
  if (tokens.empty()) {
    return;
  }
  try {
    arguments.values.merge(Json::parse("{" + join(tokens, "") + "}").members());
  } catch (const DataError&) {
    arguments.unreadable.push_back(replace_all(tokens.front(), "\"", ""));
  }
}

}  // namespace

LoggedArguments read_logged_arguments(std::string_view line) {
  static const RE2 pattern(R"re(\s*('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\w+|.))re");
  LoggedArguments arguments;
  re2::StringPiece rest(line.substr(std::min(line.find('{'), line.size())));
  std::vector<std::string> member;
  int depth = 0;
  for (std::string token; RE2::Consume(&rest, pattern, &token);) {
    depth -= token == "}" || token == "]" || token == ")" ? 1 : 0;
    if (depth > 1 || (depth == 1 && token != ",")) {
      member.push_back(as_json(token));
    } else {
      add_member(member, arguments);
      member.clear();
    }
    depth += token == "{" || token == "[" || token == "(" ? 1 : 0;
  }
  return arguments;
}

}  // namespace quantgate
