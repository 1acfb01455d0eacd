#include "core/findings.hpp"

#include <algorithm>

#include "core/causes.hpp"
#include "core/errors.hpp"
#include "core/text.hpp"

namespace quantgate {

std::string cause_of(const Judgement& judgement) {
  // A pass may show a symptom too, which is not why it failed.
  if (judgement.evidence.unexpected_pass.has_value()) {
    return "";
  }
  return cause_spelling(judgement.evidence.cause.value_or(or_none(judgement.evidence.symptom)));
}

std::vector<std::string> causes_of(const Judgement& judgement) {
  std::vector<std::string> causes;
  const auto add = [&](const std::string& given) {
    const std::string cause = cause_spelling(given.empty() ? unnamed_cause : given);
    if (std::ranges::count(causes, cause) == 0) {
      causes.push_back(cause);
    }
  };
  add(cause_of(judgement));
  std::ranges::for_each(or_none(judgement.evidence.other_causes), add);
  for (const auto list : {&Evidence::faults, &Evidence::broken}) {
    for (const Json& fault : or_none(judgement.evidence.*list)) {
      add(fault["cause"].text_or(""));
    }
  }
  return causes;
}

std::vector<std::string> other_causes_of(const Judgement& judgement) {
  std::vector<std::string> causes = causes_of(judgement);
  causes.erase(causes.begin());
  return causes;
}

void add_cause(Judgement& judgement, const std::string& cause) {
  if (std::ranges::count(causes_of(judgement), cause_spelling(cause)) == 0) {
    std::vector<std::string> others = or_none(judgement.evidence.other_causes);
    others.push_back(cause_spelling(cause));
    judgement.evidence.other_causes = others;
  }
}

void add_finding(Judgement& judgement, const Judgement& other) {
  if (judgement.verdict != Verdict::fail) {
    return;
  }
  if (other.verdict == Verdict::fail) {
    for (const std::string& cause : causes_of(other)) {
      add_cause(judgement, cause);
    }
  }
  for (const Judgement& open : {left_open_by(other), other}) {
    if (open.verdict != Verdict::fail && open.verdict > left_open_by(judgement).verdict) {
      judgement.evidence.left_open = {std::string(name_of(open.verdict)), open.summary};
    }
  }
}

void add_findings_of(Judgement& judgement, const RunRecord& run) {
  for (CheckRow check : run.checks) {
    check.judgement.summary = check.id + ": " + check.judgement.summary;
    add_finding(judgement, check.judgement);
    if (!check.observed_in_full) {
      add_finding(judgement, {Verdict::error, check.id + " did not finish"});
    }
  }
}

Judgement left_open_by(const Judgement& judgement) {
  const LeftOpen open = judgement.evidence.left_open.value_or(LeftOpen{"pass"});
  return {parse_verdict(open.verdict), open.summary};
}

std::vector<std::string> witnesses_of(const Judgement& judgement) {
  std::vector<std::string> keys = {or_none(judgement.evidence.observation)};
  for (const auto list : {&Evidence::leaks, &Evidence::misses, &Evidence::miscopies}) {
    for (const Json& one : or_none(judgement.evidence.*list)) {
      keys.push_back(one["observation"].text_or(""));
    }
  }
  std::erase(keys, "");
  return keys;
}

std::vector<BrokenBound> broken_bounds(const Judgement& judgement) {
  std::vector<BrokenBound> broken;
  for (const auto& [metric, bound] : judgement.bounds) {
    const auto value = judgement.metrics.find(metric);
    if (value != judgement.metrics.end() && !(value->second <= bound.limit)) {
      broken.push_back({metric, value->second, bound});
    }
  }
  return broken;
}

std::vector<CheckRow> by_severity(std::vector<CheckRow> checks) {
  std::ranges::stable_sort(checks, std::greater(), [](const CheckRow& check) {
    return std::pair(check.judgement.verdict, check.judgement.evidence.cause.has_value());
  });
  return checks;
}

std::vector<CheckRow> by_severity_and_cause(const std::vector<CheckRow>& checks) {
  std::vector<CheckRow> rows;
  std::map<std::string, size_t> row_of_error;
  std::map<size_t, std::vector<std::string>> also_stopped;
  for (const CheckRow& check : by_severity(checks)) {
    if (check.error && check.judgement.verdict == Verdict::error) {
      if (const auto [first, is_new] = row_of_error.try_emplace(*check.error, rows.size());
          !is_new) {
        also_stopped[first->second].push_back(check.id);
        continue;
      }
    }
    rows.push_back(check);
  }
  for (const auto& [row, ids] : also_stopped) {
    rows[row].judgement.summary += ". It also stopped " + join(ids, ", ");
  }
  return rows;
}

std::string subject_of(const Settings& target) {
  std::string text;
  const auto add = [&](const char* before, const char* name, const char* after) {
    if (const std::optional<std::string> value = value_of(target, name); value && value != "none") {
      text += (text.empty() ? "" : before) + excerpt(*value, 80) + after;
    }
  };
  add("", "model", "");
  add(" on ", "engine", "");
  add(" ", "version", "");
  add(", ", "weight_format", " weights");
  add(", ", "kv_dtype", " cache");
  add(", ", "gpu", "");
  return text;
}

bool is_problem(const CheckRow& check) {
  const Verdict verdict = check.judgement.verdict;
  return verdict == Verdict::fail ||
         (verdict > Verdict::pass && (check.observed_in_full || check.error));
}

std::vector<std::string> reaches_of(const std::vector<CheckRow>& checks) {
  std::vector<std::string> reaches;
  for (const CheckRow& check : checks) {
    const std::string& reach = check.judgement.reach;
    if (check.judgement.verdict == Verdict::pass && !reach.empty() &&
        std::ranges::count(reaches, reach) == 0) {
      reaches.push_back(reach);
    }
  }
  return reaches;
}

std::vector<std::string> warnings_of(const std::vector<CheckRow>& checks) {
  std::vector<std::string> warnings;
  for (const CheckRow& check : checks) {
    for (const std::string& warning : or_none(check.judgement.evidence.warnings)) {
      warnings.push_back(check.id + ": " + warning);
    }
  }
  return warnings;
}

std::vector<NamedRun> runs_within(const RunRecord& record) {
  std::vector<NamedRun> runs;
  for (const CheckRow& check : record.checks) {
    if (record.command != "gate" || !record.observations.contains(check.id)) {
      continue;
    }
    try {
      if (const Json run = record.observations.at(check.id)["run"]; run.is_object()) {
        runs.push_back({check.id, record_from_json(run)});
      }
    } catch (const DataError& error) {
      throw UsageError("the run of " + check.id + " is damaged: " + error.what() +
                       "; report the arm's own record");
    }
  }
  return runs;
}

}  // namespace quantgate
