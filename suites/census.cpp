#include "suites/census.hpp"

#include <fmt/core.h>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "suites/detector/detector.hpp"

namespace quantgate {
namespace {

bool is_loop(Ending ending) {
  return is_cycle(ending) || ending == Ending::flood;
}

}  // namespace

double loop_limit(const Seen& seen) {
  return seen.has("/max-loop-rate") ? seen.at("/max-loop-rate").number() : tolerated_rate;
}

size_t most_tolerated(size_t replies, double rate, double level) {
  if (rate <= 0 || rate >= 1) {
    return rate <= 0 ? 0 : replies;
  }
  // The tail falls as the count rises, and a soak has too many replies to try each.
  size_t low = 0;
  for (size_t high = replies; low < high;) {
    const size_t middle = (low + high + 1) / 2;
    if (binomial_upper_tail({middle, replies}, rate) >= level) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

std::string with_interval(Tally tally) {
  const Interval interval = rate_interval(tally);
  return fmt::format("{} of {} (95% interval {:.0f}% to {:.0f}%)", tally.hits, tally.trials,
                     100 * interval.low, 100 * interval.high);
}

bool is_breakdown(Ending ending) {
  return ending >= Ending::stopped_in_reasoning;
}

Census::Census(const std::vector<Exchange>& exchanges) {
  for (const Exchange& exchange : exchanges) {
    add(exchange);
  }
}

Ending Census::add(const Exchange& exchange) {
  if (exchange.is_filler()) {
    return Ending::cut_short;
  }
  const Symptom symptom = classify(exchange.reply, exchange.request);
  ++replies_;
  ++counts_[symptom.kind];
  if (symptom.kind > worst_.kind) {
    worst_ = symptom;
    worst_key_ = exchange.key;
  }
  return symptom.kind;
}

size_t Census::count(bool (*is_of_kind)(Ending)) const {
  size_t all = 0;
  for (const auto& [ending, times] : counts_) {
    all += is_of_kind(ending) ? times : 0;
  }
  return all;
}

std::string Census::example() const {
  return "one shows " + worst_.describe();
}

std::optional<Judgement> Census::fault(bool (*bad)(Ending), double limit) const {
  const size_t never_healthy = count(is_never_healthy);
  const size_t tolerated = most_tolerated(replies_, limit);
  size_t wrong = 0;
  for (const auto& [ending, times] : counts_) {
    wrong += bad(ending) || is_never_healthy(ending) ? times : 0;
  }
  if (never_healthy == 0 && wrong <= tolerated) {
    return std::nullopt;
  }
  Judgement judgement{
      .verdict = Verdict::fail,
      .summary = fmt::format("the model {} in {} of {}: {}",
                             wrong == count(is_loop) ? "loops" : "breaks down", wrong,
                             count_of(replies_, "reply", "replies"), example()),
      .metrics = {{"breakdowns", static_cast<double>(wrong)},
                  {"never_healthy", static_cast<double>(never_healthy)}},
      .bounds = {
          {"breakdowns",
           {static_cast<double>(tolerated),
            fmt::format("more shows a rate over {:g}% at p < {}", 100 * limit, significance)}},
          {"never_healthy", {0, "no healthy model floods, writes garbage or leaks"}}}};
  add_details(judgement);
  return judgement;
}

void Census::add_details(Judgement& judgement) const {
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
  judgement.evidence["table"] = table;
  if (is_breakdown(worst_.kind)) {
    judgement.evidence.insert({{"observation", worst_key_},
                               {"symptom", name_of(worst_.kind)},
                               {"unit", excerpt(worst_.unit, 2000)},
                               {"start", worst_.start},
                               {"part", worst_.part}});
  }
}

Judgement judge_rate(const Census& census, bool (*bad)(Ending), double limit, const char* advice) {
  if (auto fault = census.fault(bad, limit)) {
    return *fault;
  }
  if (census.replies() == 0) {
    throw DataError("it has no replies");
  }
  const Tally tally{census.count(bad), census.replies()};
  Judgement judgement{Verdict::pass, fmt::format("{} replies broke down", with_interval(tally))};
  census.add_details(judgement);
  judgement.metrics["breakdowns"] = static_cast<double>(tally.hits);
  judgement.metrics["rate_upper_bound"] = rate_interval(tally).high;
  if (tally.hits > 0) {
    judgement.summary += ": " + census.example();
  }
  if (tally.hits > most_tolerated(tally.trials, limit, suspicion)) {
    judgement.verdict = Verdict::inconclusive;
    judgement.summary += fmt::format("; that suggests a rate over {:g}% without showing it, so {}",
                                     100 * limit, advice);
  }
  return judgement;
}

Judgement judge_failed_control(const std::vector<Exchange>& controls, const std::string& what) {
  const Census census(controls);
  if (census.count(is_cycle) + census.count(is_never_healthy) > 0) {
    Judgement judgement{Verdict::fail,
                        fmt::format("even on an easy control {}: {}", what, census.example())};
    census.add_details(judgement);
    return judgement;
  }
  if (census.count(Ending::budget_spent) > 0) {
    return {Verdict::inconclusive,
            "the budget ran out before the model answered; raise --max-tokens"};
  }
  return {.verdict = Verdict::inconclusive,
          .summary = fmt::format("on an easy control {}, so it is too weak for this check or the "
                                 "stack is broken; audit it unquantized to tell which",
                                 what),
          .evidence = {{"failed_control", what}}};
}

}  // namespace quantgate
