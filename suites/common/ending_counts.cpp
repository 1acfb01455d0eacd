#include "suites/common/ending_counts.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "runners/endpoint/ollama_api.hpp"
#include "suites/common/coverage.hpp"
#include "suites/detector/detector.hpp"

namespace quantgate {
namespace {

bool is_loop(Ending ending) {
  return is_cycle(ending) || ending == Ending::flood;
}

std::string trial_of(const Exchange& exchange) {
  const Json& request = exchange.request;
  if (exchange.expected["code"].is_text()) {
    return exchange.expected["code"].text();
  }
  return Json(Json::Array{request["messages"], request["prompt"],
                          exchange.is_greedy() ? Json() : sampling_field(request, "seed")})
      .dump();
}

}  // namespace

RateLimit loop_limit(const CheckResults& results, double level) {
  return {results.has("/max-loop-rate") ? results.at("/max-loop-rate").number() : tolerated_rate,
          level};
}

size_t most_tolerated(size_t trials, const RateLimit& limit) {
  if (limit.rate <= 0 || limit.rate >= 1) {
    return limit.rate <= 0 ? 0 : trials;
  }
  // The tail falls as the count rises, and a soak has too many replies to try each.
  size_t low = 0;
  for (size_t high = trials; low < high;) {
    const size_t middle = (low + high + 1) / 2;
    if (binomial_upper_tail({middle, trials}, limit.rate) >= limit.level) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

Verdict verdict_on_rate(Tally observed, const RateLimit& limit, std::optional<Tally> independent) {
  if (observed.hits == 0 ||
      static_cast<double>(observed.hits) / static_cast<double>(observed.trials) <= limit.rate) {
    return Verdict::pass;
  }
  const Tally tested = independent.value_or(observed);
  return limit.rate <= 0 || tested.hits > most_tolerated(tested.trials, limit)
             ? Verdict::fail
             : Verdict::inconclusive;
}

std::string with_interval(Tally tally) {
  const Interval interval = rate_interval(tally);
  return fmt::format("{} of {} (95% interval {:.0f}% to {:.0f}%)", tally.hits, tally.trials,
                     100 * interval.low, 100 * interval.high);
}

bool is_breakdown(Ending ending) {
  return ending >= Ending::stopped_in_reasoning;
}

EndingCounts::EndingCounts(const std::vector<Exchange>& exchanges) {
  for (const Exchange& exchange : exchanges) {
    add(exchange);
  }
}

Ending EndingCounts::add(const Exchange& exchange, const std::string& trial) {
  if (exchange.is_filler()) {
    return Ending::cut_short;
  }
  const Symptom symptom = classify(exchange.reply, exchange.request);
  add(symptom, exchange.key, trial.empty() ? trial_of(exchange) : trial);
  return symptom.kind;
}

void EndingCounts::add(const Symptom& symptom, const std::string& key, const std::string& trial) {
  ++replies_;
  ++counts_[symptom.kind];
  by_trial_[trial].push_back(symptom.kind);
  if (symptom.kind > worst_.kind) {
    worst_ = symptom;
    worst_key_ = key;
  }
}

size_t EndingCounts::count(bool (*is_of_kind)(Ending)) const {
  size_t all = 0;
  for (const auto& [ending, times] : counts_) {
    all += is_of_kind(ending) ? times : 0;
  }
  return all;
}

std::string EndingCounts::example() const {
  return "one shows " + worst_.describe();
}

// Each trial counts as the share of its replies that are bad.
Tally EndingCounts::independent(const RateLimit& limit) const {
  constexpr double rounding = 1e-9;
  double bad = rounding;
  for (const auto& [trial, endings] : by_trial_) {
    bad += static_cast<double>(std::ranges::count_if(endings, limit.is_bad)) /
           static_cast<double>(endings.size());
  }
  return {static_cast<size_t>(bad), by_trial_.size()};
}

Verdict EndingCounts::verdict(const RateLimit& limit) const {
  const Verdict by_rate =
      verdict_on_rate({count(limit.is_bad), replies_}, limit, independent(limit));
  if (count(is_never_healthy) == 0) {
    return by_rate;
  }
  return limit.one_flood_fails ? Verdict::fail : std::max(by_rate, Verdict::inconclusive);
}

std::optional<Judgement> EndingCounts::fault(const RateLimit& limit) const {
  if (verdict(limit) != Verdict::fail) {
    return std::nullopt;
  }
  Judgement judgement{Verdict::pass};
  hold(judgement, limit, "");
  add_details(judgement);
  return judgement;
}

void EndingCounts::hold(Judgement& judgement, const RateLimit& limit,
                        std::string_view advice) const {
  const Verdict own = verdict(limit);
  if (own == Verdict::pass || judgement.verdict > own) {
    return;
  }
  const size_t wrong = count(limit.is_bad);
  const std::string found =
      fmt::format("the model {} in {} of {}: {}", wrong == count(is_loop) ? "loops" : "breaks down",
                  wrong, count_of(replies_, "reply", "replies"), example());
  judgement.metrics["breakdowns"] = static_cast<double>(wrong);
  judgement.metrics["never_healthy"] = static_cast<double>(count(is_never_healthy));
  if (own == Verdict::inconclusive) {
    withhold_pass(judgement,
                  verdict_on_rate({wrong, replies_}, limit) == Verdict::pass
                      ? found + "; only a weak model on a task beyond it may do that, so read it"
                      : fmt::format("{}; that is over {:g}%, in too few to rule out chance, so {}",
                                    found, 100 * limit.rate, advice));
    return;
  }
  judgement.verdict = Verdict::fail;
  judgement.summary = found;
  const size_t trials = by_trial_.size();
  const size_t tolerated = most_tolerated(trials, limit) * replies_ / trials;
  judgement.bounds["breakdowns"] = {
      static_cast<double>(tolerated),
      fmt::format("more shows a rate over {:g}% at p < {:.1g}", 100 * limit.rate, limit.level)};
  if (limit.one_flood_fails) {
    judgement.bounds["never_healthy"] = {0, "no healthy model floods, writes garbage or leaks"};
  }
}

void EndingCounts::add_details(Judgement& judgement) const {
  judgement.metrics["replies"] = static_cast<double>(replies_);
  judgement.metrics["loops"] = static_cast<double>(count(is_loop));
  judgement.metrics["floods"] = static_cast<double>(count(Ending::flood));
  std::vector<std::string> table;
  for (const auto& [ending, times] : counts_) {
    judgement.metrics[name_of(ending)] = static_cast<double>(times);
    table.insert(table.begin(),
                 fmt::format("{:<29}{}", words_for(ending), with_interval({times, replies_})));
  }
  if (worst_.kind == Ending::answered) {
    return;
  }
  judgement.evidence.table = table;
  if (is_breakdown(worst_.kind)) {
    Evidence& evidence = judgement.evidence;
    evidence.symptom = name_of(worst_.kind);
    evidence.observation = worst_key_;
    evidence.unit = excerpt(worst_.unit, 2000);
    evidence.start = worst_.start;
    evidence.details["part"] = worst_.part;
  }
}

Judgement judge_rate(const EndingCounts& ending_counts, const RateLimit& limit, size_t planned,
                     std::string_view advice) {
  if (auto fault = ending_counts.fault(limit)) {
    return *fault;
  }
  if (ending_counts.replies() < std::max<size_t>(planned, 1)) {
    throw DataError(
        fmt::format("it has only {}", count_of(ending_counts.replies(), "reply", "replies")));
  }
  const Tally tally{ending_counts.count(limit.is_bad), ending_counts.replies()};
  Judgement judgement{Verdict::pass};
  ending_counts.add_details(judgement);
  judgement.metrics["breakdowns"] = static_cast<double>(tally.hits);
  judgement.metrics["rate_upper_bound"] = rate_interval(tally).high;
  ending_counts.hold(judgement, limit, advice);
  if (judgement.verdict == Verdict::pass) {
    judgement.summary = fmt::format("{} replies broke down{}", with_interval(tally),
                                    tally.hits > 0 ? ": " + ending_counts.example() : "");
  }
  return judgement;
}

RateLimit watch_limit(const CheckResults& results) {
  return loop_limit(results, audit_share::watch.level(2));
}

bool watch_is_in_doubt(const CheckResults& results) {
  return EndingCounts(results.exchanges()).verdict(watch_limit(results)) == Verdict::inconclusive;
}

Judgement judge_failed_easy_task(const std::vector<Exchange>& easy_replies,
                                 const std::string& what) {
  const EndingCounts ending_counts(easy_replies);
  if (ending_counts.count(Ending::budget_spent) > 0) {
    return {Verdict::inconclusive,
            "the budget ran out before the model answered; raise --max-tokens"};
  }
  return {.verdict = Verdict::inconclusive,
          .summary = fmt::format("on an easy task {}, so it is too weak for this check or the "
                                 "stack is broken; audit it unquantized to tell which",
                                 what),
          .evidence = {.failed_easy_task = what}};
}

}  // namespace quantgate
