#include "suites/packs/graders/answer.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

size_t keys_in(std::string_view json) {
  size_t keys = 0;
  bool in_string = false;
  for (size_t i = 0; i < json.size(); ++i) {
    keys += !in_string && json[i] == ':' ? 1 : 0;
    in_string = in_string != (json[i] == '"');
    i += json[i] == '\\' ? 1 : 0;
  }
  return keys;
}

std::string shown(const Json& value) {
  return value.if_number() ? fmt::format("{}", value.number()) : excerpt(value.dump(), 80);
}

}  // namespace

std::string answer_of(const Reply& reply) {
  constexpr std::string_view closing = "</think>";
  std::string text = reply.answer();
  if (const size_t end = text.rfind(closing); end != std::string::npos) {
    text.erase(0, end + closing.size());
  }
  return replace_all(trim(std::string_view(text).substr(0, text.find("<think>"))), "\r\n", "\n");
}

std::vector<CodeBlock> code_blocks(const std::string& answer) {
  constexpr std::string_view fence = "```";
  std::vector<CodeBlock> blocks;
  bool open = false;
  size_t indent = 0;  // a block may stand in a list
  for (const std::string_view line : lines_of(answer)) {
    const std::string_view bare = trim(line);
    const size_t blanks = std::min(line.find_first_not_of(' '), line.size());
    if (!open && bare.starts_with(fence) && bare.find(fence, 3) == std::string::npos) {
      blocks.push_back({lower_case(trim(bare.substr(fence.size())))});
      open = true;
      indent = blanks;
    } else if (open && bare == fence) {
      open = false;
    } else if (open) {
      blocks.back().text.append(line.substr(std::min(indent, blanks))).append("\n");
    } else if (bare.size() > 6 && bare.starts_with(fence) && bare.ends_with(fence)) {
      blocks.push_back({"", std::string(bare.substr(3, bare.size() - 6))});
    }
  }
  return blocks;
}

std::string python_in(const std::string& answer) {
  std::string code = answer;
  for (const CodeBlock& block : code_blocks(answer)) {
    code = block.text.find("def ") != std::string::npos ? block.text : code;
  }
  return code;
}

std::string shell_in(const std::string& answer) {
  static const std::vector<std::string> shells = split("|bash|sh|shell|zsh|console", '|');
  std::string script = answer;
  for (const CodeBlock& block : code_blocks(answer)) {
    if (std::ranges::count(shells, block.language) > 0) {
      script = block.text;
      break;
    }
  }
  if (std::ranges::count(script, '`') == 2 && script.starts_with('`') && script.ends_with('`')) {
    script = script.substr(1, script.size() - 2);
  }
  return script.starts_with("$ ") ? replace_all(script.substr(2), "\n$ ", "\n") : script;
}

Json strict_json(std::string_view text) {
  Json value = Json::parse(text);
  if (keys_in(text) != keys_in(value.dump())) {
    throw DataError("a JSON object has one key twice");
  }
  return value;
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than Json::max_depth
Grade compare_values(const Json& expected, const Json& actual, const std::string& path) {
  if (expected == actual) {
    return {};
  }
  const auto wrong = [](std::string detail) {
    return Grade{Miss::wrong_answer, std::move(detail)};
  };
  const std::string name = path.empty() ? "the answer" : path;
  if (expected.is_object() && actual.is_object()) {
    Json::Object rest = actual.members();
    for (const auto& [key, value] : expected.members()) {
      const std::string inner = path.empty() ? key : fmt::format("{}.{}", path, key);
      if (rest.erase(key) == 0) {
        return wrong(inner + " is missing");
      }
      if (value != actual[key]) {
        return compare_values(value, actual[key], inner);
      }
    }
    return wrong(fmt::format("{} has {} too", name, shown(rest.begin()->first)));
  }
  if (expected.is_array() && actual.is_array()) {
    const Json::Array wanted = expected.items();
    const Json::Array given = actual.items();
    if (wanted.size() != given.size()) {
      return wrong(fmt::format("{} has {}, not {}", name, count_of(given.size(), "item", "items"),
                               wanted.size()));
    }
    const auto [right, other] = std::ranges::mismatch(wanted, given);
    return compare_values(*right, *other, fmt::format("{}[{}]", path, right - wanted.begin()));
  }
  return wrong(fmt::format("{} is {}, not {}", name, shown(actual), shown(expected)));
}

}  // namespace quantgate
