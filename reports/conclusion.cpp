#include "reports/conclusion.hpp"

#include <algorithm>
#include <map>

#include "core/findings.hpp"
#include "core/flag_table.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

void add_once(std::vector<std::string>& items, const std::string& item) {
  if (std::ranges::count(items, item) == 0) {
    items.push_back(item);
  }
}

bool was_judged(const CheckRow& check) {
  return check.judgement.verdict == Verdict::pass || check.judgement.verdict == Verdict::fail ||
         check.judgement.evidence.expected_failure.has_value();
}

std::string family_of(const CheckRow& check) {
  return check.id.substr(0, check.id.find('/'));
}

std::string topic_of(const RunRecord& record, const CheckRow& check) {
  static const std::map<std::string, std::string> topics = {
      {"boundaries", "page edges"}, {"needle", "recall"},           {"paired", "paired outcomes"},
      {"reference", "the maths"},   {"replay", "your requests"},    {"termination", "stopping"},
      {"soak", "sustained load"},   {"traffic", "request features"}};
  const std::string family = family_of(check);
  if (record.command == "checkpoint" || family == "layer") {
    return check.id.substr(check.id.find('/') + 1);
  }
  return topics.contains(family) ? topics.at(family) : family;
}

void add_topics(std::vector<std::string>& topics, const RunRecord& record) {
  for (const CheckRow& check : record.checks) {
    if (was_judged(check) && family_of(check) != "compare") {
      add_once(topics, topic_of(record, check));
    }
  }
}

bool has_judged(const RunRecord& record, const std::string& id) {
  const auto row = std::ranges::find(record.checks, id, &CheckRow::id);
  return row != record.checks.end() && was_judged(*row);
}

bool is_blind_to_the_maths(const RunRecord& record) {
  return record.command == "audit" && !has_judged(record, "reference/server");
}

std::string answer_of(const RunRecord& record) {
  switch (record.verdict()) {
    case Verdict::fail:
      return record.command == "scan" ? "These replies show a fault" : "Do not ship this";
    case Verdict::inconclusive:
      return record.partial() ? "Not known yet: the run did not finish"
                              : "Not known yet: there is too little evidence to pass it";
    case Verdict::pass:
      break;
    case Verdict::measured:
      return "No verdict: nothing was held to a bound";
    default:
      return "No verdict: the run is not valid";
  }
  if (std::ranges::any_of(record.checks, [](const CheckRow& check) {
        return check.judgement.evidence.expected_failure.has_value();
      })) {
    return "No fault was found, but for those that you expect";
  }
  if (is_blind_to_the_maths(record)) {
    return "No fault was found, though a subtly damaged cache would not show";
  }
  const bool is_a_server =
      record.command == "audit" || record.command == "compare" || record.command == "gate";
  return is_a_server ? "Fit to ship, as far as it was tested" : "No fault was found";
}

std::vector<std::string> gaps_in(const RunRecord& record) {
  std::vector<std::string> gaps;
  if (is_blind_to_the_maths(record)) {
    gaps.emplace_back("the maths (--reference)");
  }
  if (record.options.has(flag::only)) {
    gaps.emplace_back("the checks that were not chosen");
  }
  for (const CheckRow& check : record.checks) {
    if (was_judged(check) || check.judgement.verdict == Verdict::measured) {
      continue;
    }
    // A probe skips whole formats, by the dozen.
    const std::vector<std::string> words = split(check.id, '/');
    const bool is_a_kernel = record.command == "probe" && words.size() == 3;
    const std::string kernel = is_a_kernel ? words[0] + "/" + words[1] : "";
    const bool is_whole = is_a_kernel && std::ranges::none_of(record.checks, [&](const auto& one) {
                            return one.id.starts_with(kernel + "/") && was_judged(one);
                          });
    add_once(gaps, is_whole ? kernel : check.id);
  }
  return gaps;
}

}  // namespace

Conclusion::Conclusion(const RunRecord& record)
    : answer(answer_of(record)), subject(record.target), next(next_step(record)) {
  const std::vector<CheckRow> checks = by_severity(record.checks);
  const auto worst = std::ranges::find_if(checks, is_problem);
  if (worst != checks.end()) {
    why = worst->id + ": " + worst->judgement.summary;
    cause = worst->judgement.verdict == Verdict::fail ? cause_of(worst->judgement) : "";
  }
  if (record.error && record.verdict() == Verdict::error) {
    why = *record.error;
  }
  const std::vector<NamedRun> runs = runs_within(record);
  for (const NamedRun& run : runs) {
    subject = run.record.target;
    if (worst != checks.end() && run.name == worst->id) {
      break;
    }
  }
  if (record.command == "scan") {
    return;  // its ids are file names
  }
  not_tested = gaps_in(record);
  if (runs.empty()) {
    add_topics(tested, record);
  }
  for (const NamedRun& run : runs) {
    if (has_judged(record, run.name)) {
      add_topics(tested, run.record);
      for (const std::string& gap : gaps_in(run.record)) {
        add_once(not_tested, gap);
      }
    }
  }
}

}  // namespace quantgate
