#include "gate/drift/checks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "gate/drift/cost.hpp"
#include "gate/drift/signs.hpp"
#include "suites/common/liveness.hpp"
#include "suites/drift/coverage.hpp"

namespace quantgate {
namespace {

using Judgements = std::map<std::string, Judgement>;

struct Sign {
  const char* id;
  const char* description;
  Judgement (*judge)(const drift::DriftEvidence&);
};

// In the order in which they are believed about a mechanism.
constexpr std::array<Sign, 4> signs = {{
    {"drift/page-period", "Drift does not follow the slot in a page", drift::judge_page_period},
    {"drift/length-step", "It does not jump at some length", drift::judge_length_step},
    {"drift/decode-vs-prefill", "Decode agrees with prefill", drift::judge_decode_against_prefill},
    {"drift/known-answers", "Known answers keep their probability", drift::judge_known_answers},
}};
constexpr const char* closer_id = "drift/closer";

Judgements all_saying(const Judgement& judgement) {
  Judgements all = {{cost_id, judgement}, {closer_id, judgement}};
  for (const Sign& sign : signs) {
    all[sign.id] = judgement;
  }
  return all;
}

Judgements judge_anew(const Observations& observations) {
  const RunComparison comparison = RunComparison::read(observations);
  const std::string why = why_outcomes_only(comparison, read_candidate(observations));
  if (!why.empty()) {
    return all_saying({Verdict::skipped, why});
  }
  if (const std::optional<Judgement> death = judge_liveness(CheckResults(observations, cost_id))) {
    Judgements all = all_saying({Verdict::skipped, "the server did not last"});
    all[cost_id] = *death;
    return all;
  }
  const drift::ReferenceAnswers reference_answers = drift::read_reference_answers(observations);
  Judgements all = judge_drift(drift::gather(reference_answers, observations, comparison));
  const bool has_own_bound = comparison.options.max_kl || comparison.options.demands_ratio;
  if (Judgement& cost = all.at(cost_id); comparison.has_a_reference() && !has_own_bound &&
                                         cost.verdict == Verdict::inconclusive &&
                                         !cost.evidence.gaps) {
    cost.verdict = Verdict::measured;
    cost.summary = fmt::format("{}; {} decides", cost.summary.substr(0, cost.summary.find("; ")),
                               reference_id);
    cost.evidence.forks.reset();
  }
  return all;
}

// Six rows ask in turn about the same observations, and reading them is most of the work.
Judgements judge_all(const Observations& observations) {
  thread_local std::optional<std::pair<Json::Object, Judgements>> last;
  if (!last || last->first != observations.by_key) {
    last.emplace(observations.by_key, judge_anew(observations));
  }
  return last->second;
}

Check check_of(const std::string& id, const char* description) {
  return {
      .id = id,
      .description = description,
      .judge_revision = 4,
      .judge = [id](const Observations& observations) { return judge_all(observations).at(id); }};
}

}  // namespace

Judgements judge_drift(const drift::DriftEvidence& evidence) {
  if (const std::optional<Judgement> fault =
          drift::judge_broken_lists(evidence.candidate.broken_lists)) {
    Judgements all = all_saying({Verdict::skipped, "some of the logprobs are broken"});
    all[cost_id] = *fault;
    return all;
  }
  if (evidence.rounds_done == 0) {
    Judgements all = all_saying({Verdict::skipped, "no round of drift was finished"});
    all[cost_id].verdict = Verdict::inconclusive;
    return all;
  }
  Judgements all = {{closer_id, drift::judge_closeness(evidence)}};
  std::vector<Judgement> results;
  for (const Sign& sign : signs) {
    all[sign.id] = results.emplace_back(sign.judge(evidence));
  }
  all[cost_id] = drift::judge_cost(evidence, results);
  const std::vector<std::string> gaps = evidence.gaps();
  if (Judgement& cost = all[cost_id]; !gaps.empty()) {
    cost.evidence.gaps = gaps;
    if (cost.verdict <= Verdict::inconclusive) {
      cost.verdict = Verdict::inconclusive;
      cost.summary += "; and no pass is possible, since " + join(gaps, ", and ");
    }
  }
  // A run that stopped early or has gaps has not looked as far as a pass would claim.
  for (auto& [id, judgement] : all) {
    if ((!evidence.is_complete() || !gaps.empty()) && judgement.verdict == Verdict::pass) {
      judgement.verdict = Verdict::measured;
    }
  }
  return all;
}

std::vector<Check> drift_checks() {
  std::vector<Check> checks = {check_of(cost_id, "Drift is no more than the change should cost")};
  for (const Sign& sign : signs) {
    checks.push_back(check_of(sign.id, sign.description));
  }
  checks.push_back(check_of(closer_id, "Which side is closer to a common reference"));
  return checks;
}

Verdict worst_of_drift(const Observations& observations) {
  try {
    const Judgements all = judge_all(observations);
    const Judgement& cost = all.at(cost_id);
    const bool is_unjudged =
        cost.verdict == Verdict::inconclusive && cost.metrics.contains("kl") &&
        (!cost.metrics.contains("ratio") || cost.evidence.details.contains(drift::too_coarse)) &&
        !cost.evidence.gaps.has_value();
    Verdict worst = is_unjudged ? Verdict::measured : cost.verdict;
    for (const Sign& sign : signs) {
      const Verdict verdict = all.at(sign.id).verdict;
      worst = verdict > Verdict::pass ? std::max(worst, verdict) : worst;
    }
    return worst;
  } catch (const DataError&) {
    return Verdict::error;
  }
}

}  // namespace quantgate
