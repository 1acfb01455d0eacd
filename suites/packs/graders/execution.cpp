#include <fmt/core.h>
#include <re2/re2.h>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "suites/packs/graders/answer.hpp"
#include "suites/packs/graders/graders.hpp"

namespace quantgate {
namespace {

Grade out_of_time() {
  return {Miss::wrong_answer, "its code was still running at the time limit"};
}

std::string last_error(const Json& outcome) {
  const std::string errors(trim(outcome.at("stderr").text()));
  return errors.substr(errors.rfind('\n') + 1);
}

// Tools pad their columns in different ways.
Json printed_lines(std::string text) {
  static const RE2 blanks(R"([ \t]+)");
  RE2::GlobalReplace(&text, blanks, " ");
  Json::Array lines;
  for (const std::string_view line : lines_of(trim(text))) {
    lines.emplace_back(trim(line));
  }
  return lines;
}

// Nor do they agree on a file's last line end.
Json without_last_line_ends(const Json& changes) {
  Json::Object files = changes.members();
  for (auto& [path, file] : files) {
    if (const std::string text = file["text"].text_or(""); text.ends_with('\n')) {
      file = Json::Object{{"text", text.substr(0, text.size() - 1)},
                          {"executable", file["executable"]}};
    }
  }
  return files;
}

}  // namespace

Grade grade_functions(const Exchange& exchange) {
  const Json& outcome = exchange.outcome;
  if (outcome.at("exit_code").is_null()) {
    return out_of_time();
  }
  const Json::Array calls = exchange.expected.at("calls").items();
  Json::Array results;
  try {
    results = Json::parse(outcome.at("changes")["results.json"]["text"].text()).items();
  } catch (const DataError&) {
    // Told below.
  }
  if (results.size() != calls.size()) {
    return {Miss::malformed, "its code does not run: " + last_error(outcome)};
  }
  for (size_t i = 0; i < calls.size(); ++i) {
    if (results[i] != calls[i].at("returns")) {
      const std::string arguments = calls[i].at("arguments").dump();
      return compare_values(calls[i].at("returns"), results[i],
                            fmt::format("{}({})", calls[i].at("function").text(),
                                        excerpt(arguments.substr(1, arguments.size() - 2), 100)));
    }
  }
  return {};
}

Grade grade_shell(const Exchange& exchange) {
  const Json& outcome = exchange.outcome;
  if (outcome.at("exit_code").is_null()) {
    return out_of_time();
  }
  Grade result = compare_values(without_last_line_ends(exchange.expected.at("changes")),
                                without_last_line_ends(outcome.at("changes")), "changed files");
  if (const Json wanted = exchange.expected["stdout"]; result.passed() && wanted.is_text()) {
    result = compare_values(printed_lines(wanted.text()),
                            printed_lines(outcome.at("stdout").text()), "output");
  }
  const std::string errors = outcome.at("stderr").text();
  if (!result.passed() && (errors.find("syntax error") != std::string::npos ||
                           errors.find("command not found") != std::string::npos)) {
    return {Miss::malformed, "its script does not run: " + last_error(outcome)};
  }
  return result;
}

}  // namespace quantgate
