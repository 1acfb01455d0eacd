#include "core/expected_failures.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "core/causes.hpp"
#include "core/check.hpp"
#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/findings.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

// Throws DataError.
ExpectedFailure parse_entry(std::string_view line) {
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
  entry.cause = cause_spelling(entry.cause);
  if (const std::vector<std::string> names = names_of(all_causes);
      !entry.cause.empty() && std::ranges::count(names, entry.cause) == 0) {
    throw DataError(
        fmt::format("there is no cause '{}'; did you mean '{}'? `quantgate list` shows them all",
                    excerpt(entry.cause, 80), nearest(entry.cause, names)));
  }
  return entry;
}

// `take` may refuse an entry with a DataError.
void read_entries(const std::string& path, const std::function<void(ExpectedFailure)>& take) {
  const std::string text = read_text_file(path, max_expected_failures_bytes);
  std::istringstream lines(
      replace_all(replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n"), "\u00A0", " "));
  size_t number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    try {
      if (const std::string_view entry = trim(line); !entry.empty() && entry.front() != '#') {
        take(parse_entry(to_valid_utf8(entry)));
      }
    } catch (const DataError& error) {
      throw UsageError(fmt::format("line {} of {}: {}", number, path, error.what()));
    }
  }
}

// `entries` are those of the failure's own check.
void excuse(const std::vector<ExpectedFailure>& entries, Judgement& judgement) {
  const auto any_cause = std::ranges::find(entries, "", &ExpectedFailure::cause);
  std::vector<std::string> reasons;
  std::vector<std::string> unlisted;
  for (const std::string& cause : causes_of(judgement)) {
    auto entry = std::ranges::find(entries, cause, &ExpectedFailure::cause);
    entry = entry == entries.end() ? any_cause : entry;
    if (entry == entries.end()) {
      unlisted.push_back(cause);
    } else if (std::ranges::count(reasons, entry->reason) == 0) {
      reasons.push_back(entry->reason);
    }
  }
  if (reasons.empty()) {
    judgement.summary +=
        fmt::format("; this is not the expected failure, whose cause is {}", entries.front().cause);
    return;
  }
  if (!unlisted.empty()) {
    judgement.summary += "; beside the expected failure there is another: " + join(unlisted, ", ");
    return;
  }
  // What is undecided beside it may be a new fault, unless any fault is expected.
  const Judgement open = left_open_by(judgement);
  if (open.verdict > (any_cause == entries.end() ? Verdict::pass : Verdict::inconclusive)) {
    judgement.verdict = open.verdict;
    judgement.summary =
        fmt::format("beside the expected failure (\"{}\"), {}", join(reasons, "; "), open.summary);
    return;
  }
  judgement.verdict = Verdict::measured;
  judgement.summary =
      fmt::format("an expected failure (\"{}\"): {}", join(reasons, "; "), judgement.summary);
  judgement.evidence.expected_failure = join(reasons, "; ");
}

}  // namespace

std::vector<ExpectedFailure> load_expected_failures(const std::string& path,
                                                    const std::vector<Check>& checks) {
  std::vector<ExpectedFailure> expected;
  read_entries(path, [&](ExpectedFailure entry) {
    if (std::ranges::none_of(checks,
                             [&](const Check& check) { return matches(entry.checks, check.id); })) {
      throw DataError(
          fmt::format("'{}' matches no check of this command; `quantgate list` shows their ids",
                      excerpt(entry.checks, 80)));
    }
    expected.push_back(std::move(entry));
  });
  return expected;
}

std::vector<std::string> checks_expected_to_fail(const std::string& path) {
  std::vector<std::string> globs;
  read_entries(path, [&](ExpectedFailure entry) { globs.push_back(std::move(entry.checks)); });
  return globs;
}

void apply_expected_failures(const std::vector<ExpectedFailure>& expected, CheckRow& row) {
  std::vector<ExpectedFailure> entries;
  std::ranges::copy_if(expected, std::back_inserter(entries),
                       [&](const ExpectedFailure& entry) { return matches(entry.checks, row.id); });
  // A check that did not finish may hide another fault behind the known one.
  if (entries.empty() || !row.observed_in_full) {
    return;
  }
  Judgement& judgement = row.judgement;
  if (judgement.verdict == Verdict::pass) {
    judgement.verdict = Verdict::fail;
    judgement.summary = fmt::format(
        "it passes, but is listed as an expected failure (\"{}\"); take {} off the list",
        entries.front().reason, entries.front().checks);
    judgement.evidence.unexpected_pass = true;
  } else if (judgement.verdict == Verdict::fail) {
    excuse(entries, judgement);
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
    expected.push_back({entry.at("checks").text(), cause_spelling(entry.at("cause").text()),
                        entry.at("reason").text()});
  }
  return expected;
}

}  // namespace quantgate
