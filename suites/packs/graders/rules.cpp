#include <re2/re2.h>

#include <set>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "suites/packs/graders/answer.hpp"
#include "suites/packs/graders/graders.hpp"

namespace quantgate {
namespace {

// Without a fence or quotes around the whole, or blanks at the ends of lines.
std::string bare_text(std::string text) {
  static const RE2 wrapped(R"re((?s)```\w*\n(.*)\n```|"([^"]*)")re");
  static const RE2 last_blanks(R"((?m)[ \t]+$)");
  if (std::string fenced, quoted; RE2::FullMatch(text, wrapped, &fenced, &quoted)) {
    text = trim(fenced + quoted);
  }
  RE2::GlobalReplace(&text, last_blanks, "");
  return text;
}

// A count of words can be met by saying one of them again and again.
bool is_padded(const std::string& text) {
  static const RE2 word(R"((\pL+))");
  const std::string lower = lower_case(text);
  std::set<std::string> different;
  size_t words = 0;
  re2::StringPiece rest(lower);
  for (std::string one; RE2::FindAndConsume(&rest, word, &one); ++words) {
    different.insert(one);
  }
  return 4 * different.size() < words;
}

}  // namespace

Grade grade_rules(const Exchange& exchange) {
  const std::string text = bare_text(answer_of(exchange.reply));
  for (const Json& rule : exchange.expected.at("rules").items()) {
    const RE2 pattern(rule.at("pattern").text(), RE2::Quiet);
    if (!pattern.ok()) {
      throw DataError("a rule's pattern is not valid");
    }
    std::string scratch = text;
    const int64_t found = RE2::GlobalReplace(&scratch, pattern, "");
    if (found < rule.at("least").integer() || found > rule.at("most").integer()) {
      return {Miss::wrong_answer, "it breaks the rule: " + rule.at("says").text()};
    }
  }
  if (exchange.expected["exact"] != Json(true) && is_padded(text)) {
    return {Miss::wrong_answer, "it is a few words over and over"};
  }
  return {};
}

}  // namespace quantgate
