#include <re2/re2.h>

#include "core/text.hpp"
#include "suites/packs/graders/answer.hpp"
#include "suites/packs/graders/graders.hpp"

namespace quantgate {
namespace {

// Markdown and LaTeX around a number.
std::string undecorated(std::string text) {
  static const RE2 decoration(R"(\\?\$|\*\*|`|\\[()\[\],!]|\\(?:text|mathbf|textbf)\b)");
  text = replace_all(replace_all(text, "{,}", ","), "−", "-");
  RE2::GlobalReplace(&text, decoration, "");
  return text;
}

// What follows the last mark of an answer, or else the end of the last sentence.
std::string statement_in(const std::string& text) {
  static const RE2 marked(R"((?is).*(?:\banswer\s*(?:is\b:?|[:=])|\\boxed)\s*([^\n]*))");
  static const RE2 before_the_end(R"((?s).*(?:\n|[.!?] |=|\bis\b))");
  std::string statement;
  if (!RE2::PartialMatch(text, marked, &statement)) {
    statement = trim(text);
    RE2::Replace(&statement, before_the_end, "");
  }
  return statement.substr(statement.rfind('=') + 1);
}

}  // namespace

Grade grade_number(const Exchange& exchange) {
  static const RE2 number(R"((-?(?:(?:\d{1,3}(?:,\d{3})+\b|\d+)(?:\.\d+)?|\.\d+)))");
  static const RE2 hedge(
      R"((?i)\b(?:not|or|over|under|than|least|most|minus|negative|hundred|thousand|million)\b)"
      R"(|n't|\d[a-z]*[<>?]|[<>]\s*\d|\dk\b)");
  const std::string statement = statement_in(undecorated(answer_of(exchange.reply)));
  re2::StringPiece rest(statement);
  std::string digits;
  if (!RE2::FindAndConsume(&rest, number, &digits) || RE2::PartialMatch(rest, number) ||
      RE2::PartialMatch(statement, hedge)) {
    return {Miss::malformed, "it does not end with one number: \"" + excerpt(statement, 80) + "\""};
  }
  return compare_values(exchange.expected.at("value"), parse_number(replace_all(digits, ",", "")));
}

}  // namespace quantgate
