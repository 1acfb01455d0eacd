#include "suites/detector/special_tokens.hpp"

#include <re2/re2.h>

#include <algorithm>

#include "core/text.hpp"
#include "suites/detector/quoting.hpp"

namespace quantgate {
namespace {

constexpr size_t longest_token = 64;

// No prose or markup has these forms: <|name|>, with one bar or with DeepSeek's wide ones, the
// marks of a turn, and numbered spares.
const RE2& unmistakable() {
  static const RE2 pattern(
      R"((<[|\x{FF5C}]/?\pL[\pL\d_\x{2581}:.-]+[|\x{FF5C}]?>|<\pL[\w-]+\|>)"
      R"(|<(?:start|begin|end)_of_\w+>|<seed:(?:bos|eos|pad)>)"
      R"(|[<\[](?i:unused|extra_id|reserved|special|pad|dummy|control)_?\d+[>\]])"
      R"(|\[(?:/INST|TOOL_CALLS|/?AVAILABLE_TOOLS|/?SYSTEM_PROMPT|gMASK)\]))");
  return pattern;
}

// A text about models, or a usage line, names these among its words.
const RE2& plain_control() {
  static const RE2 pattern(R"(([<\[](?i:pad|unk|[be]o[stpd]|sop|sep|cls|mask|inst)[>\]]|</s>))");
  return pattern;
}

// Some models mark up their answers with these, for the client.
bool is_for_the_reader(std::string_view token) {
  static const RE2 pattern(R"((?:^|[^a-z])(?:box|thought|solution|ref|det|quad|point)[^a-z])");
  return RE2::PartialMatch(token, pattern);
}

std::string_view token_at(std::string_view text, size_t at, const RE2& pattern) {
  re2::StringPiece rest = text.substr(at, longest_token);
  re2::StringPiece token;
  return RE2::Consume(&rest, pattern, &token) ? std::string_view(token) : std::string_view();
}

// Beside another, or at the end of a finished sentence, it is no word of the text.
bool stands_as_no_word(std::string_view text, size_t at, std::string_view token, bool strikes) {
  const std::string_view after = text.substr(at + token.size());
  const size_t next = std::min(after.substr(0, 2).find_first_not_of(' '), after.size());
  const bool ends_a_sentence =
      at > 0 && std::string_view(".!?").find(text[at - 1]) != std::string_view::npos;
  if (token == "</s>") {
    return !strikes;
  }
  return token_at(after, next, plain_control()) == token ||
         (ends_a_sentence && trim(after.substr(0, 4)).empty() && after.size() < 4);
}

// Tags that close nothing, and no text between them.
std::optional<Symptom> find_only_tags(std::string_view text) {
  static const RE2 tags(
      R"(\s*(<[\w|:-]+>|\[[A-Z_]{3,}\d*\])(?:\s*(?:<[\w|:-]+>|\[[A-Z_]{3,}\d*\]))*\s*)");
  std::string first;
  const std::string_view body = trim(text);
  if (body.empty() || (body[0] != '<' && body[0] != '[') || !RE2::FullMatch(text, tags, &first)) {
    return std::nullopt;
  }
  const auto count = std::ranges::count_if(body, [](char c) { return c == '<' || c == '['; });
  return count >= 4 || !token_at(first, 0, plain_control()).empty()
             ? std::optional(Symptom{Ending::special_token_leak, text.find(first), first})
             : std::nullopt;
}

// It spares the patterns most brackets.
bool may_open_a_token(std::string_view text, size_t at) {
  const size_t close = text.substr(at, longest_token).find_first_of(" \n>]");
  return close != std::string_view::npos && close >= 3 &&
         text[at + close] == (text[at] == '<' ? '>' : ']');
}

}  // namespace

std::optional<Symptom> find_special_token(std::string_view text) {
  std::optional<Symptom> found;
  for (const char bracket : {'<', '['}) {
    Quoting quoting(text);
    bool strikes = false;  // HTML's <s>
    const size_t end = found ? found->start : text.size();
    for (size_t at = text.find(bracket); at < end; at = text.find(bracket, at + 1)) {
      strikes = strikes || text.substr(at).starts_with("<s>") || text.substr(at).starts_with("<s ");
      if (!may_open_a_token(text, at)) {
        continue;
      }
      std::string_view token = token_at(text, at, unmistakable());
      if (token.empty()) {
        token = token_at(text, at, plain_control());
        token = !token.empty() && stands_as_no_word(text, at, token, strikes) ? token : "";
      }
      if (!token.empty() && !is_for_the_reader(token) && !quoting.is_quoted(at)) {
        found = Symptom{Ending::special_token_leak, at, std::string(token)};
        break;
      }
    }
  }
  return found ? found : find_only_tags(text);
}

}  // namespace quantgate
