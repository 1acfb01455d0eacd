#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/observations.hpp"
#include "core/record.hpp"

namespace quantgate {

// The half of a check that needs no kernel and no server.
struct Check {
  std::string id;
  std::string description;
  int64_t revision = 1;        // raise it when the inputs or the observations' keys change
  int64_t judge_revision = 1;  // raise it when the same observations may get another verdict

  // A pure function. It throws DataError when an observation that it needs is missing.
  std::function<Judgement(const Observations&)> judge;

  bool keeps_partial_evidence = false;  // its judge tells what is missing, and scales nothing up

  bool reads(int64_t row_revision) const { return row_revision >= 1 && row_revision <= revision; }
};

// A whole check, with the half that runs something on a Subject.
template <class Subject>
struct CheckOn : Check {
  std::function<void(Subject&, Recorder&)> observe;
};

// The judging halves alone.
template <class Subject>
std::vector<Check> judges_of(const std::vector<CheckOn<Subject>>& checks) {
  return {checks.begin(), checks.end()};
}

bool matches(const std::string& glob, const std::string& id);

const Check* find_check(const std::vector<Check>& checks, const std::string& id);

// A row for each check that one of `globs` matches; no globs is "*". A glob that matches any of the
// `usual` ids selects only among those. One that matches nothing is a UsageError: a mistyped glob
// would otherwise test less without a word.
std::vector<CheckRow> plan_checks(const std::vector<Check>& checks,
                                  const std::vector<std::string>& globs,
                                  const std::vector<std::string>& usual = {});

// Gives each row its verdict, from the record's observations and expected failures alone.
void judge_record(RunRecord& record, const std::vector<Check>& checks);

}  // namespace quantgate
