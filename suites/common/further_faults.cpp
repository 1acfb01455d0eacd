#include "suites/common/further_faults.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/errors.hpp"
#include "core/findings.hpp"
#include "core/text.hpp"
#include "suites/common/ending_counts.hpp"
#include "suites/detector/detector.hpp"

namespace quantgate {
namespace {

constexpr size_t most_leaks_removed = 8;

bool is_leak(Ending ending) {
  return ending == Ending::special_token_leak || ending == Ending::system_prompt_leak;
}

struct Breakdowns {
  std::map<Ending, double> counts;
  std::set<std::string> lost;  // the exchanges that left no answer to grade
  Observations without_leaks;
};

Breakdowns breakdowns_in(const CheckResults& results, const AuditCheck& check) {
  const bool counts_all = check.counts_loops_itself && !check.is_pack;
  Breakdowns found{.without_leaks = results.observations()};
  for (Exchange& exchange : results.exchanges()) {
    Reply& reply = exchange.reply;
    Symptom symptom = exchange.is_filler() ? Symptom() : classify(reply, exchange.request);
    for (size_t i = 0; i < most_leaks_removed && is_leak(symptom.kind); ++i) {
      ++found.counts[symptom.kind];
      reply.content = replace_all(reply.content, symptom.unit, "");
      reply.reasoning = replace_all(reply.reasoning, symptom.unit, "");
      Json::Object stored = results.observations().at(exchange.key).members();
      stored["reply"] = to_json(reply);
      found.without_leaks.by_key[exchange.key] = stored;
      symptom = classify(reply, exchange.request);
    }
    const Ending ending = symptom.kind;
    if (is_cycle(ending) || is_never_healthy(ending) || (counts_all && is_breakdown(ending))) {
      ++found.counts[ending];
      found.lost.insert(exchange.key);
    }
  }
  return found;
}

// The worst is the check's own. The rest count as they would without it.
void add_symptoms(Judgement& judgement, std::map<Ending, double> counts) {
  const Ending worst = counts.rbegin()->first;
  judgement.evidence.symptom = judgement.evidence.symptom.value_or(std::string(name_of(worst)));
  add_cause(judgement, name_of(worst));
  counts.erase(worst);
  double occasional = 0;
  for (const auto& [ending, times] : counts) {
    occasional += is_never_healthy(ending) ? 0 : times;
  }
  for (const auto& [ending, times] : counts) {
    if (is_never_healthy(ending) || occasional > judgement.bounds.at("breakdowns").limit) {
      add_cause(judgement, name_of(ending));
    }
  }
}

// A reply that was lost fails whatever it was asked. Only the others can show a second fault.
void add_own_finding(Judgement& judgement, const Judgement& own,
                     const std::set<std::string>& lost) {
  if (own.bounds.contains("breakdowns")) {
    return;
  }
  if (lost.empty() || std::ranges::any_of(witnesses_of(own), [&](const std::string& key) {
        return !lost.contains(key);
      })) {
    add_finding(judgement, own);
  }
}

}  // namespace

Judgement with_further_faults(Judgement judgement, const AuditCheck& check,
                              const CheckResults& results) {
  if (judgement.verdict != Verdict::fail || !judgement.bounds.contains("breakdowns")) {
    return judgement;
  }
  const Breakdowns found = breakdowns_in(results, check);
  if (!found.counts.empty()) {
    add_symptoms(judgement, found.counts);
  }
  try {
    add_own_finding(judgement, check.judge(CheckResults(found.without_leaks, results.id())),
                    found.lost);
  } catch (const DataError& error) {
    add_own_finding(judgement, {Verdict::error, error.what()}, found.lost);
  }
  return judgement;
}

}  // namespace quantgate
