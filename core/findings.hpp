#pragma once

#include <string>
#include <vector>

#include "core/record.hpp"

// What judgements add up to: their causes, their witnesses and their order.
namespace quantgate {

// The name of the mechanism, or of the symptom, as core/causes.hpp spells it. Empty if the judge
// gave neither.
std::string cause_of(const Judgement& judgement);

// Of every fault that a failure stands for, each once and its own first. One without is "unnamed".
std::vector<std::string> causes_of(const Judgement& judgement);

// Those, less the one that cause_of() gives.
std::vector<std::string> other_causes_of(const Judgement& judgement);

// For a judge that saw a further fault, which must not hide behind the one that it tells of.
void add_cause(Judgement& judgement, const std::string& cause);

// For a failure that stands for `other` too: notes its causes, or else that it is undecided.
void add_finding(Judgement& judgement, const Judgement& other);
void add_findings_of(Judgement& judgement, const RunRecord& run);

// The worst of those that is undecided or in error. A pass if there is none.
Judgement left_open_by(const Judgement& judgement);

// The keys of the exchanges that show a fault, the most telling first.
std::vector<std::string> witnesses_of(const Judgement& judgement);

struct BrokenBound {
  std::string metric;
  double value;
  Bound bound;
};

std::vector<BrokenBound> broken_bounds(const Judgement& judgement);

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
