#include <fmt/core.h>

#include <algorithm>

#include "suites/packs/benchlocal/asserts.hpp"

namespace quantgate::benchlocal {
namespace {

template <class Compare>
void word_count(const Json& rule, const Response& response) {
  static const Pattern word("[A-Za-z0-9]+");
  const size_t words = word.find_all(response.text).size();
  require(Compare()(static_cast<double>(words), rule["value"].number()),
          fmt::format("it has {} words", words));
}

bool says(const Response& response, const std::string& phrase) {
  return strip(response.text).find(phrase) != std::string::npos;
}

void letter_case(const Json& rule, const Response& response) {
  const std::string wanted = rule["value"].text();
  const std::string& text = response.text;
  require(!(wanted == "lowercase" && Pattern("[A-Z]").is_in(text)) &&
              !(wanted == "uppercase" && Pattern("[a-z]").is_in(text)) &&
              !(wanted == "titlecase" && !is_title_case(text)),
          "it is not in " + wanted);
}

void section_headers(const Json& rule, const Response& response) {
  const std::vector<std::string> lines = filled_lines(response.text, false);
  for (const std::string& header : rule["headers"].texts()) {
    require(std::ranges::count(lines, header) > 0, "it has no line " + header);
  }
}

void bullet_count(const Json& rule, const Response& response) {
  static const Pattern bullet(R"(\A[-*]\s)");
  const auto bullets =
      std::ranges::count_if(filled_lines(response.text, false),
                            [](const std::string& line) { return bullet.is_in(line); });
  require(rule["value"] == Json(bullets), fmt::format("it has {} bullets", bullets));
}

}  // namespace

GraderModule instruct_follow_module() {
  using Rule = const Json&;
  using Given = const Response&;
  return {"instruct_follow",
          {{"exact_length_words", "value:number", word_count<std::equal_to<>>},
           {"max_length_words", "value:number", word_count<std::less_equal<>>},
           {"min_length_words", "value:number", word_count<std::greater_equal<>>},
           {"case_only", "value:text", letter_case},
           {"format_regex", "pattern:pattern",
            [](Rule rule, Given given) {
              require(Pattern(rule["pattern"].text(), "ms").is_in(strip(given.text)),
                      "it does not match " + rule["pattern"].text());
            }},
           {"required_phrase", "value:text",
            [](Rule rule, Given given) {
              require(says(given, rule["value"].text()), "it lacks " + rule["value"].dump());
            }},
           {"required_phrase_any", "values:texts",
            [](Rule rule, Given given) {
              require(std::ranges::any_of(rule["values"].texts(),
                                          [&](const std::string& one) { return says(given, one); }),
                      "it has none of " + rule["values"].dump());
            }},
           {"forbidden_phrase", "value:text",
            [](Rule rule, Given given) {
              require(!says(given, rule["value"].text()), "it has " + rule["value"].dump());
            }},
           {"required_url_count", "min:number",
            [](Rule rule, Given given) {
              const size_t urls = Pattern(R"(https?://\S+)").find_all(given.text).size();
              require(static_cast<double>(urls) >= rule["min"].number(),
                      fmt::format("it has {} URLs", urls));
            }},
           {"required_section_headers", "headers:texts", section_headers},
           {"bullet_count", "value:number", bullet_count},
           {"language", "value:text", [](Rule rule, Given given) {
              require(rule["value"] != Json("english") ||
                          !Pattern(R"([^\x00-\x7f])").is_in(strip(given.text)),
                      "it is not pure ASCII");
            }}}};
}

}  // namespace quantgate::benchlocal
