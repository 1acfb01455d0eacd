#include "core/check.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "core/errors.hpp"
#include "core/reproduction.hpp"
#include "core/requested_checks.hpp"

namespace quantgate {
namespace {

Judgement judge_safely(const Check& check, const Observations& observations) {
  try {
    return check.judge(observations);
  } catch (const DataError& error) {
    return {Verdict::error, fmt::format("cannot be judged: {}; run it again", error.what())};
  }
}

Judgement judge_row(const RunRecord& record, const CheckRow& row, const Check* check) {
  if (check == nullptr || !check->reads(row.revision)) {
    return {Verdict::error, fmt::format("this quantgate has no judge for revision {} of this "
                                        "check; run it again, or use quantgate {}",
                                        row.revision, record.tool_version)};
  }
  Judgement judgement = judge_safely(*check, record.observations);
  // Part of the evidence can show a fault, but never that there is none.
  if (row.observed_in_full || judgement.verdict == Verdict::fail) {
    return judgement;
  }
  Judgement partial = check->keeps_partial_evidence ? std::move(judgement) : Judgement();
  const bool broke = row.error || record.error;
  partial.verdict = broke ? Verdict::error : Verdict::inconclusive;
  partial.summary = broke ? row.error.value_or("not finished: an error stopped the run")
                          : "not finished: --resume completes it";
  return partial;
}

}  // namespace

bool matches(const std::string& glob, const std::string& id) {
  return glob == id || fnmatch(glob.c_str(), id.c_str(), 0) == 0;
}

const Check* find_check(const std::vector<Check>& checks, const std::string& id) {
  const auto found = std::find_if(checks.begin(), checks.end(),
                                  [&](const Check& check) { return check.id == id; });
  return found == checks.end() ? nullptr : &*found;
}

std::vector<CheckRow> plan_checks(const std::vector<Check>& checks,
                                  const std::vector<std::string>& globs,
                                  const std::vector<std::string>& usual) {
  std::set<std::string> chosen;
  for (const std::string& glob : globs.empty() ? std::vector<std::string>{"*"} : globs) {
    std::vector<std::string> ids = usual;
    std::erase_if(ids, [&](const std::string& id) { return !matches(glob, id); });
    const bool among_usual = !ids.empty();
    for (const Check& check : checks) {
      if (!among_usual && matches(glob, check.id)) {
        ids.push_back(check.id);
      }
    }
    if (ids.empty()) {
      throw UsageError(fmt::format(
          "--only '{}' matches no check of this command; `quantgate list` shows their ids", glob));
    }
    chosen.insert(ids.begin(), ids.end());
  }
  std::vector<CheckRow> rows;
  for (const Check& check : checks) {
    if (chosen.contains(check.id)) {
      rows.push_back({.id = check.id, .revision = check.revision});
    }
  }
  return rows;
}

void judge_record(RunRecord& record, const std::vector<Check>& checks) {
  std::map<std::string, const Check*> by_id;  // a scan may have a hundred thousand
  for (const Check& check : checks) {
    by_id.emplace(check.id, &check);
  }
  for (CheckRow& row : record.checks) {
    const Check* check = by_id[row.id];
    row.judgement = judge_row(record, row, check);
    apply_expected_failures(record.expected_failures, row);
    lead_with_the_trigger(record.observations, row);
    if (check != nullptr) {
      row.judge_revision = check->judge_revision;
    }
  }
  hold_to_requests(record);
}

}  // namespace quantgate
