// reason_math and answer_match, which both look for a final answer.

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "suites/packs/benchlocal/asserts.hpp"

namespace quantgate::benchlocal {
namespace {

constexpr const char* wrong_answer = "wrong_answer";
constexpr const char* no_answer = "no_answer_found";

bool holds(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

std::string normal(std::string_view text) {
  static const Pattern blanks(R"(\s+)");
  return lower(strip(blanks.replace(text, " ")));
}

// Any number in the text will do.
void number_near(const Json& rule, const std::string& text, double tolerance) {
  static const Pattern number(R"(-?\d+(?:,\d{3})*(?:\.\d+)?)");
  const std::vector<std::string> found = number.find_all(text);
  require(!found.empty(), "it gives no number", no_answer);
  const std::string wanted = strip(PythonValue::of(rule["value"]).str());
  require(std::ranges::any_of(found,
                              [&](const std::string& one) {
                                return std::abs(to_float(one) - to_float(wanted)) <= tolerance;
                              }),
          "it does not give " + wanted, wrong_answer);
}

bool has_published_answers(const Json& rule) {
  const Json::Object fields = rule.members();
  return fields.contains("canonical_answer") || fields.contains("accepted_answers") ||
         fields.contains("partial_answers") || fields.contains("checkpoints");
}

bool gives_the_one_value(const std::string& canonical, const std::string& line) {
  static const Pattern mark(R"(\Aanswer:)", "i");
  static const Pattern label(R"(\A[a-z_][a-z0-9_ ]*=)", "i");
  const std::string pair = mark.replace(canonical, "");
  if (holds(pair, ";") || !holds(pair, "=")) {
    return false;
  }
  const std::string key = normal(replace_all(pair.substr(0, pair.find('=')), "_", " "));
  const std::string value = normal(pair.substr(pair.find('=') + 1));
  const std::string given = normal(mark.replace(line, ""));
  return given == value || strip(label.replace(given, "")) == value ||
         (holds(given, key) && holds(given, value));
}

void published_answer(const Json& rule, const std::string& text) {
  std::string line;
  for (const std::string& one : split(replace_all(text, "\r", "\n"), '\n')) {
    line = one.starts_with("ANSWER: ") ? one : line;
  }
  require(!line.empty(), "no line starts with ANSWER:", wrong_answer);
  const std::string stated = rule["canonical_answer"].text_or("");
  const std::string canonical = stated.empty() ? "ANSWER: " + strip(rule["value"].text()) : stated;
  Json::Array accepted = rule["accepted_answers"].items_or_none();
  accepted.emplace_back(canonical);
  require(std::ranges::any_of(
              accepted, [&](const Json& one) { return normal(one.text()) == normal(line); }) ||
              gives_the_one_value(canonical, line),
          "it ends with " + excerpt(line, 120), wrong_answer);
}

void exact_string(const Json& rule, const Response& response) {
  static const Pattern answer_line(R"(^[ \t]*answer[ \t]*:(.*))", "im");
  const std::string text = strip(response.text);
  if (has_published_answers(rule)) {
    published_answer(rule, text);
    return;
  }
  const std::string value = strip(rule["value"].text());
  const std::vector<std::string> lines = answer_line.find_all(text);
  const std::string scope = normal(lines.empty() ? text : lines.back());
  require(holds(text, value) || std::ranges::all_of(split(value, ';'),
                                                    [&](const std::string& part) {
                                                      const std::string wanted =
                                                          normal(part.substr(part.find('=') + 1));
                                                      return !wanted.empty() &&
                                                             holds(scope, wanted);
                                                    }),
          "it does not give " + value, wrong_answer);
}

std::string marked_answer(const Response& response) {
  static const Pattern marked(R"((?:answer|final)\s*[:：]\s*([^\n]+))", "i");
  const std::vector<std::string> found = marked.find_all(strip(response.text));
  return found.empty() ? response.text : found[0];
}

void exact_letter(const Json& rule, const Response& response) {
  static const Pattern letter(R"(\b[A-Da-d]\b)");
  const std::vector<std::string> found =
      letter.find_all(marked_answer(response) + "\n" + response.text);
  require(!found.empty(), "it gives no letter from A to D", no_answer);
  require(lower(found[0]) == normal(rule["value"].text()), "it gives " + found[0], wrong_answer);
}

using Rule = const Json&;
using Given = const Response&;

}  // namespace

GraderModule reason_math_module() {
  return {
      "reason_math",
      {{"exact_string", "value:text accepted_answers?:texts", exact_string, has_published_answers},
       {"exact_numeric", "value:any",
        [](Rule rule, Given given) { number_near(rule, given.text, 0); }},
       {"tolerance_numeric", "value:any tolerance:number",
        [](Rule rule, Given given) { number_near(rule, given.text, rule["tolerance"].number()); }},
       {"regex_match", "pattern:pattern", [](Rule rule, Given given) {
          require(Pattern(rule["pattern"].text(), "im").is_in(strip(given.text)),
                  "it does not match " + rule["pattern"].text(), wrong_answer);
        }}}};
}

GraderModule answer_match_module() {
  return {"answer_match",
          {{"exact_letter", "value:text", exact_letter},
           {"exact_numeric", "value:any",
            [](Rule rule, Given given) { number_near(rule, marked_answer(given), 0); }},
           {"tolerance_numeric", "value:any tolerance:number", [](Rule rule, Given given) {
              number_near(rule, marked_answer(given), rule["tolerance"].number());
            }}}};
}

}  // namespace quantgate::benchlocal
