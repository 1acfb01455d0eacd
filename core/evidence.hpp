#pragma once

#include <string>
#include <vector>

#include "core/record.hpp"

// Reading what a judge left. Any of it may be missing, or of another type.
namespace quantgate {

// The name of the mechanism, or of the symptom. Empty if the judge gave neither.
std::string cause_of(const Judgement& judgement);

// The keys of the exchanges that show a fault, the most telling first.
std::vector<std::string> witnesses_of(const Judgement& judgement);

struct BrokenBound {
  std::string metric;
  double value;
  Bound bound;
};

std::vector<BrokenBound> broken_bounds(const Judgement& judgement);

// The lines of `figure`, `table`, `log_tail` and the like.
std::vector<std::string> evidence_lines(const Judgement& judgement, const std::string& name);

// The worst first, and among equals those that name a cause.
std::vector<CheckRow> by_severity(std::vector<CheckRow> checks);

// As by_severity(), with the checks that one error stopped as one row, which names the others.
std::vector<CheckRow> by_severity_and_cause(const std::vector<CheckRow>& checks);

// "SmolLM2 on vllm 0.32.0, bf16 cache, NVIDIA H100", of those that are known.
std::string subject_of(const Settings& target);

// It is worse than a pass, and not just for want of time.
bool is_problem(const CheckRow& check);

// How far the passes reach, each sentence once.
std::vector<std::string> reaches_of(const std::vector<CheckRow>& checks);

// Each after its check's id.
std::vector<std::string> warnings_of(const std::vector<CheckRow>& checks);

struct NamedRun {
  std::string name;
  RunRecord record;
};

// A gate's steps and arms.
std::vector<NamedRun> runs_within(const RunRecord& record);

}  // namespace quantgate
