#include "gate/compare/audit_checks.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "gate/compare/comparison.hpp"
#include "gate/compare/rates.hpp"
#include "suites/all_checks.hpp"
#include "suites/common/timing.hpp"
#include "suites/packs/packs.hpp"
#include "suites/packs/plan.hpp"

namespace quantgate {
namespace {

constexpr double acceptance_margin = 0.25;

// Returns what kept --speed-margin from being proved, if anything did.
std::string compare_speed(Judgement& judgement, const RunComparison& comparison,
                          const CheckResults& now) {
  const ComparedRun candidate = read_candidate(now.observations());
  if (value_of(comparison.baseline.target, "gpu") != value_of(candidate.target, "gpu")) {
    judgement.evidence.warnings = Lines{"the GPUs differ, so speed was not compared"};
    return "the GPUs differ";
  }
  const std::vector<Exchange> was =
      CheckResults(comparison.baseline.observations, now.id()).exchanges("measured");
  const std::vector<Exchange> is = now.exchanges("measured");
  Rates prefill;
  Rates decode;
  size_t empty = 0;
  for (size_t i = 0; i < std::min(was.size(), is.size()); ++i) {
    // Shorter times than this are the network's and the scheduler's.
    constexpr double least_seconds = 0.02;
    const Arrival& arrival = is[i].reply.arrival;
    empty += arrival.chunks == 0 && was[i].reply.arrival.chunks > 0 ? 1 : 0;
    if (arrival.first_text >= least_seconds) {
      prefill.add(Speeds({was[i]}).prefill_rate, Speeds({is[i]}).prefill_rate);
    }
    if (arrival.last_text - arrival.first_text >= least_seconds) {
      decode.add(Speeds({was[i]}).decode_rate, Speeds({is[i]}).decode_rate);
    }
  }
  const CompareOptions& options = comparison.options;
  const double level = alarm_share::speed * options.false_alarms / 2;
  const Verdict of_decode =
      hold_to_margin(judgement, "decode", decode, options.speed_margin, level);
  const Verdict of_prefill =
      hold_to_margin(judgement, "prefill", prefill, options.speed_margin, level);
  if (empty > 0) {
    judgement.verdict = std::max(judgement.verdict, Verdict::inconclusive);
    judgement.summary += fmt::format("; {} of {} replies are empty", empty, is.size());
  }
  if (of_decode == Verdict::pass && of_prefill != Verdict::measured) {
    judgement.verdict = std::max(judgement.verdict, Verdict::pass);
    return "";
  }
  return of_decode == Verdict::skipped ? "decoding could not be timed on both sides"
                                       : "the times vary too much";
}

void compare_acceptance(Judgement& judgement, const Judgement& before,
                        const RunComparison& comparison, const ComparedRun& candidate) {
  for (const char* setting : {"speculation", "draft_tokens"}) {
    if (value_of(comparison.baseline.target, setting) != value_of(candidate.target, setting)) {
      return;  // another way of drafting has another rate
    }
  }
  Rates rates;
  for (const char* kind : {"acceptance_copy", "acceptance_prose", "acceptance_code"}) {
    if (before.metrics.contains(kind) && judgement.metrics.contains(kind)) {
      rates.add(before.metrics.at(kind), judgement.metrics.at(kind));
    }
  }
  hold_to_margin(judgement, "acceptance", rates, acceptance_margin,
                 alarm_share::acceptance * comparison.options.false_alarms);
}

// `is_owed`: the baseline ran it, or it is there only because it was asked of the candidate.
void weigh(Judgement& judgement, const Judgement& before, bool is_owed) {
  std::string& summary = judgement.summary;
  if (judgement.verdict == Verdict::skipped && is_owed) {
    judgement.verdict = Verdict::inconclusive;
    summary = fmt::format(
        "{} and the candidate skips it: {}. If that is meant, leave the check out with --only",
        before.verdict == Verdict::skipped ? "it was asked for" : "the baseline has it", summary);
  } else if (judgement.evidence.failed_easy_task.has_value() && before.verdict == Verdict::pass) {
    judgement.verdict = Verdict::fail;
    summary = fmt::format("on an easy task that the baseline passes, {}",
                          *judgement.evidence.failed_easy_task);
  } else if (judgement.verdict == Verdict::inconclusive &&
             before.verdict >= Verdict::inconclusive) {
    summary += " (the baseline does no better)";
  } else if (judgement.verdict == Verdict::fail && before.verdict == Verdict::fail) {
    summary += " (the baseline fails it too)";
  }
}

Judgement judge(const Check& own, const Observations& observations) {
  const RunComparison comparison = RunComparison::read(observations);
  const ComparedRun& baseline = comparison.baseline;
  const bool is_paired = std::ranges::count(baseline.checks, own.id) > 0;
  const Judgement before =
      is_paired ? own.judge(baseline.observations) : Judgement{Verdict::skipped, "it was not run"};
  Judgement judgement;
  if (observations.contains(not_run_key(own.id))) {
    const Json& why = observations.at(not_run_key(own.id));
    judgement = {Verdict::skipped, why.at("reason").text()};
    if (why.at("is_needless").boolean()) {
      return judgement;
    }
  } else {
    judgement = own.judge(observations);
  }
  // Leave to fill one server's cache is no leave to fill another's.
  weigh(judgement, before,
        own.id != "traffic/full-cache" && (!is_paired || before.verdict != Verdict::skipped));
  if (own.id == "speed/single" && judgement.verdict == Verdict::measured) {
    const std::string why =
        compare_speed(judgement, comparison, CheckResults(observations, own.id));
    if (comparison.options.demands_speed && judgement.verdict == Verdict::measured) {
      judgement.verdict = Verdict::inconclusive;
      judgement.summary += "; that does not prove --speed-margin, since " + why;
    }
  } else if (own.id == "speculation/acceptance" && judgement.verdict == Verdict::pass) {
    compare_acceptance(judgement, before, comparison, read_candidate(observations));
  }
  judgement.evidence.details["baseline"] =
      Json::Object{{"verdict", name_of(before.verdict)}, {"summary", before.summary}};
  return judgement;
}

}  // namespace

std::optional<Check> audit_check(const std::string& id) {
  static const std::vector<Check> known = judges_of(audit_checks());
  if (const Check* check = find_check(known, id)) {
    return id.starts_with("drift/") ? std::nullopt : std::optional(*check);
  }
  return id.starts_with(pack_prefix) ? std::optional(foreign_pack_check(id)) : std::nullopt;
}

Check paired_check(const Check& own) {
  Check check = own;
  check.judge = [own](const Observations& observations) { return judge(own, observations); };
  return check;
}

}  // namespace quantgate
