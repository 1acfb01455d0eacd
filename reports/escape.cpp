#include "reports/escape.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace quantgate {
namespace {

std::string printable_lines(std::string_view text) {
  std::vector<std::string> lines = split(text, '\n');
  for (std::string& line : lines) {
    std::vector<std::string> cells = split(line, '\t');
    std::ranges::transform(cells, cells.begin(), printable);
    line = join(cells, "\t");
  }
  return join(lines, "\n");
}

std::string with_entities(std::string text) {
  // XML has no U+FFFE or U+FFFF, even as entities.
  for (const auto& [from, to] : {std::pair("&", "&amp;"),
                                 {"<", "&lt;"},
                                 {">", "&gt;"},
                                 {"\"", "&quot;"},
                                 {"'", "&#39;"},
                                 {"\xEF\xBF\xBE", "\\ufffe"},
                                 {"\xEF\xBF\xBF", "\\uffff"}}) {
    text = replace_all(text, from, to);
  }
  return text;
}

std::string fence_for(std::string_view text, size_t shortest) {
  size_t run = 0;
  for (const char c : text) {
    run = c == '`' ? run + 1 : 0;
    shortest = std::max(shortest, run + 1);
  }
  std::string fence(shortest, '`');
  return fence;
}

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

// GitHub finds these after it has undone escapes, so only code keeps them plain.
bool makes_a_link(std::string_view word) {
  const size_t colon = word.find(':');
  const size_t hash = word.find('#');
  return word.find('@') != std::string_view::npos || word.find('$') != std::string_view::npos ||
         word.find("://") != std::string_view::npos ||
         lower_case(word).find("www.") != std::string::npos ||
         (colon != std::string_view::npos && colon != word.rfind(':')) ||
         (hash < word.size() - 1 && is_digit(word[hash + 1]));
}

std::string escaped_word(std::string_view word, bool starts_the_text) {
  if (!word.empty() && makes_a_link(word)) {
    // In a table a bar ends the cell, even in code.
    return markdown_code(replace_all(word, "|", "\\u007c"));
  }
  const std::string_view special = starts_the_text ? "\\`*_[]<>&|~#-+=.)" : "\\`*_[]<>&|~#";
  const bool may_start_a_block =
      !word.empty() && (word.find_first_not_of("-+=") == std::string_view::npos ||
                        (is_digit(word.front()) && !is_digit(word.back())));
  std::string escaped;
  for (const char c : word) {
    const size_t at = special.find(c);
    const bool is_special = at < special.find('-') || (at < special.size() && may_start_a_block);
    escaped.append(is_special ? "\\" : "").push_back(c);
  }
  return escaped;
}

}  // namespace

std::string markup_text(std::string_view text) {
  return with_entities(printable(text));
}

std::string markup_lines(std::string_view text) {
  return with_entities(printable_lines(text));
}

std::string markdown_text(std::string_view text) {
  std::vector<std::string> words = split(trim(printable(text)), ' ');
  for (size_t i = 0; i < words.size(); ++i) {
    words[i] = escaped_word(words[i], i == 0);
  }
  return join(words, " ");
}

std::string markdown_code(std::string_view text) {
  const std::string shown = text.empty() ? " " : printable(text);
  const std::string fence = fence_for(shown, 1);
  const char* padding = fence.size() > 1 ? " " : "";
  return fence + padding + shown + padding + fence;
}

std::string markdown_block(std::string_view text, std::string_view language) {
  const std::string shown = printable_lines(text);
  const std::string fence = fence_for(shown, 3);
  return fence + std::string(language) + '\n' + shown + (shown.ends_with('\n') ? "" : "\n") +
         fence + '\n';
}

std::string without_log_commands(std::string_view text) {
  std::vector<std::string> lines = split(text, '\n');
  for (std::string& line : lines) {
    // GitHub trims any kind of blank first, and Unicode has many.
    const auto visible = std::ranges::find_if(line, [](char c) { return c > ' ' && c <= '~'; });
    if (const size_t at = visible - line.begin(); line.compare(at, 2, "::") == 0) {
      line.replace(at, 1, "\\u003a");
    }
    line = replace_all(replace_all(line, "##[", "#\\u0023["), "##vso[", "#\\u0023vso[");
  }
  return join(lines, "\n");
}

}  // namespace quantgate
