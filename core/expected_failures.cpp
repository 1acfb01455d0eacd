#include "core/expected_failures.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "core/check.hpp"
#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

// Throws DataError.
ExpectedFailure parse_entry(std::string_view line, const std::vector<Check>& checks) {
  const size_t colon = std::min(line.find(':'), line.size());
  ExpectedFailure entry{.reason = std::string(trim(line.substr(std::min(colon + 1, line.size()))))};
  std::istringstream words{std::string(line.substr(0, colon))};
  std::string more;
  words >> entry.checks >> entry.cause >> more;
  if (entry.reason.empty()) {
    throw DataError("it has no reason; write `CHECK: REASON`");
  }
  if (entry.checks.empty() || !more.empty()) {
    throw DataError(
        "it needs a check, and at most a cause, before its colon; write `CHECK [CAUSE]: REASON`");
  }
  if (std::ranges::none_of(checks,
                           [&](const Check& check) { return matches(entry.checks, check.id); })) {
    throw DataError(
        fmt::format("'{}' matches no check of this command; `quantgate list` shows their ids",
                    excerpt(entry.checks, 80)));
  }
  return entry;
}

}  // namespace

std::vector<ExpectedFailure> load_expected_failures(const std::string& path,
                                                    const std::vector<Check>& checks) {
  const std::string text = read_text_file(path, max_expected_failures_bytes);
  std::istringstream lines(
      replace_all(replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n"), "\u00A0", " "));
  std::vector<ExpectedFailure> expected;
  size_t number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    try {
      if (const std::string_view entry = trim(line); !entry.empty() && entry.front() != '#') {
        expected.push_back(parse_entry(to_valid_utf8(entry), checks));
      }
    } catch (const DataError& error) {
      throw UsageError(fmt::format("line {} of {}: {}", number, path, error.what()));
    }
  }
  return expected;
}

void apply_expected_failures(const std::vector<ExpectedFailure>& expected, CheckRow& row) {
  Judgement& judgement = row.judgement;
  const std::string cause = Json(judgement.evidence)["cause"].text_or("");
  const auto listed = [&](const ExpectedFailure& entry) { return matches(entry.checks, row.id); };
  const auto entry = std::ranges::find_if(expected, listed);
  // A check that did not finish may hide another fault behind the known one.
  if (entry == expected.end() || !row.observed_in_full) {
    return;
  }
  const auto same = std::ranges::find_if(expected, [&](const ExpectedFailure& one) {
    return listed(one) && (one.cause.empty() || one.cause == cause);
  });
  if (judgement.verdict == Verdict::pass) {
    judgement.verdict = Verdict::fail;
    judgement.summary = fmt::format(
        "it passes, but is listed as an expected failure (\"{}\"); take {} off the list",
        entry->reason, entry->checks);
    judgement.evidence["unexpected_pass"] = true;
  } else if (judgement.verdict == Verdict::fail && same == expected.end()) {
    judgement.summary +=
        fmt::format("; this is not the expected failure, whose cause is {}", entry->cause);
  } else if (judgement.verdict == Verdict::fail) {
    judgement.verdict = Verdict::measured;
    judgement.summary =
        fmt::format("an expected failure (\"{}\"): {}", same->reason, judgement.summary);
    judgement.evidence["expected_failure"] = same->reason;
  }
}

Json to_json(const std::vector<ExpectedFailure>& expected) {
  Json::Array entries;
  for (const auto& [checks, cause, reason] : expected) {
    entries.emplace_back(Json::Object{{"checks", checks}, {"cause", cause}, {"reason", reason}});
  }
  return entries;
}

std::vector<ExpectedFailure> expected_failures_from_json(const Json& json) {
  std::vector<ExpectedFailure> expected;
  for (const Json& entry : json.items()) {
    expected.push_back(
        {entry.at("checks").text(), entry.at("cause").text(), entry.at("reason").text()});
  }
  return expected;
}

}  // namespace quantgate
