#include "runners/python_regex.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/core.h>
#include <pcre2.h>
#include <re2/re2.h>

#include <array>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

constexpr std::string_view blanks = R"(\x{9}-\x{d}\x{1c}-\x{1f}\x{85}\p{Z})";

// What Python's `re` spells or means differently. `length` gets how much of `rest` that took.
std::string escape_for_pcre(std::string_view rest, bool in_class, size_t& length) {
  length = 2;
  switch (rest[1]) {
    case 'Z':
      return "\\z";
    case 'v':
      return "\\x{b}";
    case 's':
      return in_class ? std::string(blanks) : "[" + std::string(blanks) + "]";
    case 'S':
      return in_class ? "\\S" : "[^" + std::string(blanks) + "]";
    case 'u':
    case 'U':
      length = rest[1] == 'u' ? 6 : 10;
      return "\\x{" + std::string(rest.substr(2, length - 2)) + "}";
    default:
      return std::string(rest.substr(0, 2));
  }
}

// Ignoring case, Python takes Turkish's two other i's for an i.
constexpr std::string_view turkish_i = "ıİ";

bool is_an_i(char c) {
  return c == 'i' || c == 'I';
}

// From its opening bracket. `length` gets how much of `rest` that took.
std::string class_for_pcre(std::string_view rest, bool ignores_case, size_t& length) {
  const size_t first = rest.starts_with("[^") ? 2 : 1;
  std::string members;
  bool has_i = false;
  size_t at = first;
  for (size_t step = 1; at < rest.size() && (rest[at] != ']' || at == first); at += step) {
    step = 1;
    if (rest[at] == '\\' && at + 1 < rest.size()) {
      members += escape_for_pcre(rest.substr(at), true, step);
      continue;
    }
    const auto spans = [&](char c) {
      return rest[at] == '-' && at > first && at + 1 < rest.size() && rest[at + 1] != ']' &&
             rest[at - 1] <= c && c <= rest[at + 1];
    };
    has_i = has_i || is_an_i(rest[at]) || spans('i') || spans('I');
    const bool is_lone_dash = rest[at] == '-' && rest.substr(at + 1).starts_with(']');
    members.append(rest[at] == '[' || is_lone_dash ? "\\" : "").push_back(rest[at]);
  }
  length = std::min(at + 1, rest.size());
  return fmt::format("{}{}{}{}", rest.substr(0, first), members,
                     has_i && ignores_case ? turkish_i : "", at < rest.size() ? "]" : "");
}

std::string for_pcre(std::string_view python) {
  static const RE2 any_case(R"(^(?:\(\?\w+\))*\(\?\w*i\w*\))");
  static const RE2 group_head(R"(^(\(\?(?:P[<=]\w+|\(\w+|[a-z-]+)|\(\*\w+))");
  const bool ignores_case = RE2::PartialMatch(std::string(python), any_case);
  std::string pattern = "(*LF)";
  for (size_t i = 0, length = 1; i < python.size(); i += length) {
    const std::string_view rest = python.substr(i);
    length = 1;
    if (rest[0] == '\\' && rest.size() > 1) {
      pattern += escape_for_pcre(rest, false, length);
    } else if (rest[0] == '[') {
      pattern += class_for_pcre(rest, ignores_case, length);
    } else if (std::string head;
               rest[0] == '(' && RE2::PartialMatch({rest.data(), rest.size()}, group_head, &head)) {
      length = head.size();
      pattern += head[2] >= 'a' ? replace_all(head, "u", "") : head;  // Unicode is the default
    } else if (ignores_case && is_an_i(rest[0])) {
      pattern += fmt::format("[i{}]", turkish_i);
    } else {
      pattern += rest.starts_with("{,") ? "{0" : rest.substr(0, 1);
    }
  }
  return pattern;
}

std::string message_of(int error) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(error, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

}  // namespace

Pattern::Pattern(std::string_view python, std::string_view flags) {
  const std::string pattern =
      for_pcre((flags.empty() ? "" : "(?" + std::string(flags) + ")") + std::string(python));
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code =
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                    PCRE2_UTF | PCRE2_UCP | PCRE2_ALT_CIRCUMFLEX | PCRE2_NEVER_BACKSLASH_C, &error,
                    &offset, nullptr);
  if (code == nullptr) {
    throw DataError("the pattern '" + excerpt(python, 60) + "' is not valid: " + message_of(error));
  }
  code_.reset(code, pcre2_code_free);
}

std::vector<Pattern::Match> Pattern::matches(std::string_view text, size_t most) const {
  const auto* code = static_cast<const pcre2_code*>(code_.get());
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data(
      pcre2_match_data_create_from_pattern(code, nullptr), pcre2_match_data_free);
  const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(data.get());
  std::vector<Match> found;
  // The first search checks all of the text, and later ones need not.
  for (uint32_t options = 0; found.size() < most;
       options = PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY_ATSTART) {
    const int count =
        pcre2_match(code, reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data()),
                    text.size(), found.empty() ? 0 : ends[1], options, data.get(), nullptr);
    if (count == PCRE2_ERROR_NOMATCH) {
      break;
    }
    if (count < 0) {
      throw DataError("a pattern could not be matched: " + message_of(count));
    }
    const std::string_view whole = text.substr(ends[0], ends[1] - ends[0]);
    const bool has_group = count > 1 && ends[2] != PCRE2_UNSET;
    found.push_back({whole, has_group ? text.substr(ends[2], ends[3] - ends[2]) : whole});
  }
  return found;
}

bool Pattern::is_in(std::string_view text) const {
  return !matches(text, 1).empty();
}

std::vector<std::string> Pattern::find_all(std::string_view text) const {
  std::vector<std::string> groups;
  for (const Match& match : matches(text, SIZE_MAX)) {
    groups.emplace_back(match.group);
  }
  return groups;
}

std::string Pattern::replace(std::string_view text, std::string_view with) const {
  std::string replaced;
  const char* copied = text.data();
  for (const Match& match : matches(text, SIZE_MAX)) {
    replaced.append(copied, static_cast<size_t>(match.whole.data() - copied)).append(with);
    copied = match.whole.data() + match.whole.size();
  }
  return replaced.append(copied, text.data() + text.size());
}

}  // namespace quantgate
