#include "reports/captured_text.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/findings.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

constexpr const char* left_out = "the captured text is left out, and --share-captured keeps it";

// A comparison holds other runs' observations within its own, and their summaries.
// NOLINTNEXTLINE(misc-no-recursion): no deeper than a record
Json scrubbed(const Json& json) {
  if (json.is_array()) {
    Json::Array items = json.items();
    std::ranges::transform(items, items.begin(), scrubbed);
    return items;
  }
  if (!json.is_object()) {
    return json;
  }
  Json::Object members;
  for (const auto& [key, value] : json.members()) {
    if (key.find(captured_check_id) == std::string::npos) {
      members[key] = scrubbed(value);
    }
  }
  return members;
}

// A summary quotes the reply, and an error or a log may quote the request.
void scrub(CheckRow& check, const std::string& trigger) {
  const Judgement& full = check.judgement;
  const std::string cause = replace_all(cause_of(full), "-", " ");
  const std::string finding = !trigger.empty() ? trigger : cause;
  check.error = check.error ? std::optional<std::string>(left_out) : std::nullopt;
  check.judgement = {
      .verdict = full.verdict,
      .summary = finding.empty() ? left_out : fmt::format("{}; {}", finding, left_out),
      .metrics = full.metrics,
      .bounds = full.bounds,
      .evidence = {.symptom = full.evidence.symptom,
                   .other_causes = full.evidence.other_causes,
                   .table = full.evidence.table}};
}

}  // namespace

Failure without_captured_text(Failure failure) {
  RunRecord& run = failure.run;
  const auto own = std::ranges::find(run.checks, captured_check_id, &CheckRow::id);
  const std::string trigger =
      own == run.checks.end() ? "" : reproduction_of(run, *own).value_or(Reproduction()).trigger;
  run.observations.by_key = scrubbed(run.observations.by_key).members();
  if (own == run.checks.end()) {
    return failure;
  }
  scrub(*own, trigger);
  run.error = run.error ? std::optional<std::string>(left_out) : std::nullopt;
  if (failure.check.id == captured_check_id) {
    failure.check = *own;
    if (failure.reproduction && !failure.reproduction->has_only_our_text) {
      failure.reproduction = {.original = failure.reproduction->original,
                              .smallest = failure.reproduction->smallest,
                              .trigger = trigger,
                              .failures = failure.reproduction->failures,
                              .trials = failure.reproduction->trials,
                              .limitation =
                                  "it was seen on captured text alone, so there is no script; "
                                  "--share-captured adds one"};
    }
  }
  return failure;
}

}  // namespace quantgate
