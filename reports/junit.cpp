#include <fmt/core.h>

#include <algorithm>

#include "core/findings.hpp"
#include "reports/escape.hpp"
#include "reports/formats.hpp"
#include "reports/terminal.hpp"

namespace quantgate {
namespace {

struct Counts {
  size_t tests = 0;
  size_t failures = 0;
  size_t errors = 0;

  std::string attributes() const {
    return fmt::format(R"(tests="{}" failures="{}" errors="{}")", tests, failures, errors);
  }
};

class Suite {
 public:
  explicit Suite(std::string name) : name_(std::move(name)) {}

  // JUnit has no word for inconclusive. As a skip it would be green, so it is an error.
  void add(const std::string& id, const Judgement& judgement, const std::string& detail) {
    const Verdict verdict = judgement.verdict;
    const std::string summary = markup_text(judgement.summary);
    std::string body = "<system-out>" + summary + "</system-out>";
    if (verdict > Verdict::pass) {
      const std::string cause = verdict == Verdict::fail ? cause_of(judgement) : "";
      body = fmt::format(R"(<{0} type="{1}" message="{2}">{3}</{0}>)",
                         verdict == Verdict::fail ? "failure" : "error",
                         markup_text(cause.empty() ? name_of(verdict) : cause), summary,
                         markup_lines(detail));
      ++(verdict == Verdict::fail ? counts_.failures : counts_.errors);
    } else if (verdict == Verdict::skipped || judgement.evidence.expected_failure.has_value()) {
      body = "<skipped>" + summary + "</skipped>";
      ++skipped_;
    }
    ++counts_.tests;
    cases_ += fmt::format("    <testcase classname=\"{}\" name=\"{}\">{}</testcase>\n",
                          markup_text(name_), markup_text(id), body);
  }

  const Counts& counts() const { return counts_; }

  std::string render(const RunRecord& record) const {
    std::string properties;
    for (const auto& [name, setting] : record.target) {
      properties += fmt::format("      <property name=\"{}\" value=\"{}\"/>\n", markup_text(name),
                                markup_text(setting.value));
    }
    return fmt::format(
        "  <testsuite name=\"{}\" {} skipped=\"{}\" timestamp=\"{}\">\n{}{}  </testsuite>\n",
        markup_text(name_), counts_.attributes(), skipped_,
        markup_text(record.started_at.substr(0, record.started_at.find('Z'))),
        properties.empty() ? "" : "    <properties>\n" + properties + "    </properties>\n",
        cases_);
  }

 private:
  std::string name_;
  std::string cases_;
  Counts counts_;
  size_t skipped_ = 0;
};

Suite suite_of(const std::string& name, const RunRecord& record) {
  Suite suite(name);
  for (const CheckRow& check : record.checks) {
    suite.add(check.id, check.judgement, render_problem(record, check));
  }
  const bool is_green = suite.counts().failures + suite.counts().errors == 0;
  if (record.error || (is_green && record.verdict() > Verdict::pass)) {
    const std::string why = record.error.value_or(record.summary());
    suite.add("the run", {record.error ? Verdict::error : record.verdict(), why}, why);
  }
  return suite;
}

}  // namespace

std::string render_junit(const RunRecord& record) {
  std::vector<NamedRun> runs = {{"quantgate " + record.command, record}};
  for (NamedRun& run : runs_within(record)) {
    // What a baseline or a control leaves open does not count against the gate.
    const auto row = std::ranges::find(record.checks, run.name, &CheckRow::id);
    if (row->judgement.verdict == run.record.verdict()) {
      runs.push_back(std::move(run));
    }
  }
  Counts all;
  std::string suites;
  for (const auto& [name, run] : runs) {
    const Suite suite = suite_of(name, run);
    suites += suite.render(run);
    all = {all.tests + suite.counts().tests, all.failures + suite.counts().failures,
           all.errors + suite.counts().errors};
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"quantgate\" {}>\n{}"
      "</testsuites>\n",
      all.attributes(), suites);
}

}  // namespace quantgate
