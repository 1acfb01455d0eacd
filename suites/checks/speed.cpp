// How fast is it, alone and under load? Nothing here has a bound.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/errors.hpp"
#include "suites/audit_check.hpp"
#include "suites/common/ending_counts.hpp"
#include "suites/common/timing.hpp"
#include "suites/detector/detector.hpp"

namespace quantgate {
namespace {

constexpr size_t warm_runs = 3;
constexpr size_t measured_runs = 5;
constexpr int64_t sweep_prompt = 100;
constexpr int64_t sweep_reply = 128;
constexpr const char* nothing_timed =
    "the replies are empty, so nothing was timed; see termination";

Cost one_run(const Audit& audit) {
  return {std::min(audit.by_profile<int64_t>(400, 2000, 8000), audit.top_rung() / 2),
          audit.by_profile(48, 256, 256)};
}

// These replies are kept going past their end, where any model may loop or flood. No story ends in
// its first words, so what goes wrong there counts.
Judgement with_openings_watched(const CheckResults& results,
                                Judgement (*judge)(const CheckResults&)) {
  constexpr size_t opening_bytes = 32;
  EndingCounts endings;
  for (const Exchange& exchange : results.exchanges()) {
    const Symptom symptom = classify(exchange.reply, exchange.request);
    endings.add(symptom.start < opening_bytes ? symptom : Symptom{Ending::cut_short}, exchange.key,
                exchange.key);
  }
  RateLimit limit = watch_limit(results);
  limit.one_flood_fails = false;
  if (auto fault = endings.fault(limit)) {
    return *fault;
  }
  Judgement judgement = judge(results);
  endings.hold(judgement, limit, "try another --seed");
  return judgement;
}

void observe_single(AuditClient& client) {
  const Cost size = one_run(client.audit());
  for (size_t i = 0; i < warm_runs + measured_runs; ++i) {
    client.ask(timed_query(client, fmt::format("{}/{}", i < warm_runs ? "warm" : "measured", i),
                           size.prompt_tokens, size.output_tokens));
  }
}

Judgement judge_single(const CheckResults& results) {
  const Reply last =
      results.exchange(fmt::format("measured/{}", warm_runs + measured_runs - 1)).reply;
  const Speeds speeds(results.exchanges("measured"));
  if (std::isnan(speeds.first_token_seconds)) {
    return {Verdict::inconclusive, nothing_timed};
  }
  Judgement judgement{
      Verdict::measured,
      fmt::format(
          "first token in {:.0f} ms{}, prefill {}, decode {}", 1000 * speeds.first_token_seconds,
          last.prompt_tokens ? fmt::format(" at {} prompt tokens", *last.prompt_tokens) : "",
          rate_text(speeds.prefill_rate), rate_text(speeds.decode_rate)),
      {{"ttft_seconds", speeds.first_token_seconds},
       {"prefill_tokens_per_second", speeds.prefill_rate},
       {"decode_tokens_per_second", speeds.decode_rate}}};
  std::erase_if(judgement.metrics, [](const auto& metric) { return std::isnan(metric.second); });
  return judgement;
}

std::vector<size_t> arms_for(const Audit& audit) {
  const size_t top = audit.load_under_test(2 * audit.load(), sweep_prompt + sweep_reply);
  std::vector<size_t> arms;
  for (size_t arm = 1; arm < top; arm *= 2) {
    arms.push_back(arm);
  }
  arms.push_back(top);
  return arms;
}

void observe_sweep(AuditClient& client) {
  const std::vector<size_t> arms = arms_for(client.audit());
  client.remember("plan", Json::Object{{"arms", arms}});
  client.ask(timed_query(client, "warm", sweep_prompt, sweep_reply));
  for (const size_t arm : arms) {
    std::vector<Query> queries;
    queries.reserve(arm);
    for (size_t i = 0; i < arm; ++i) {
      queries.push_back(
          timed_query(client, fmt::format("{}/{}", arm, i), sweep_prompt, sweep_reply));
    }
    client.ask_together(queries, arm);
  }
}

// The most streams that were writing at once. A tenth is taken off each end of a stream, since one
// that hands its slot to the next may seem to overlap it.
size_t peak_of(const std::vector<Exchange>& exchanges) {
  std::vector<std::pair<double, int>> events;
  for (const Exchange& exchange : exchanges) {
    const Arrival& arrival = exchange.reply.arrival;
    const double margin = (arrival.last_text - arrival.first_text) / 10;
    events.emplace_back(arrival.sent_at + arrival.first_text + margin, 1);
    events.emplace_back(arrival.sent_at + arrival.last_text - margin, -1);
  }
  std::sort(events.begin(), events.end());
  int writing = 0;
  int peak = 1;
  for (const auto& [time, change] : events) {
    writing += change;
    peak = std::max(peak, writing);
  }
  return peak;
}

double total_rate(const std::vector<Exchange>& exchanges) {
  double tokens = 0;
  double seconds = 0;
  for (const Exchange& exchange : exchanges) {
    tokens += static_cast<double>(exchange.reply.tokens_written());
    seconds = std::max(seconds, exchange.reply.arrival.sent_at + exchange.reply.seconds);
  }
  return seconds > 0 ? tokens / seconds : 0;
}

Judgement judge_sweep(const CheckResults& results) {
  Judgement judgement{Verdict::measured};
  std::vector<std::string> table = {"sent  in all, tokens/s  each  first token, ms"};
  std::string queued;
  for (const Json& arm : results.at("plan").at("arms").items()) {
    const std::vector<Exchange> exchanges = results.exchanges(arm.dump());
    if (exchanges.empty()) {
      throw DataError(fmt::format("the arm of {} is missing", arm.dump()));
    }
    const Speeds speeds(exchanges);
    if (std::isnan(speeds.first_token_seconds)) {
      return {Verdict::inconclusive, nothing_timed};
    }
    const size_t peak = peak_of(exchanges);
    const bool was_queued = peak < exchanges.size();
    table.push_back(fmt::format("{:>4}  {:>16.0f}  {:>4.0f}  {:>15.0f}{}", exchanges.size(),
                                total_rate(exchanges), speeds.decode_rate,
                                1000 * speeds.first_token_seconds,
                                was_queued ? fmt::format("  queued: {} at once", peak) : ""));
    judgement.metrics["tokens_per_second_at_" + arm.dump()] = total_rate(exchanges);
    judgement.metrics["decoding_at_" + arm.dump()] = static_cast<double>(peak);
    if (!was_queued) {
      judgement.summary =
          fmt::format("{} in all with {} at once", rate_text(total_rate(exchanges)), peak);
    } else if (queued.empty()) {
      queued = fmt::format("; from {} on, requests were queued", exchanges.size());
    }
  }
  judgement.summary += queued;
  judgement.evidence.table = table;
  return judgement;
}

}  // namespace

std::vector<AuditCheck> speed_checks() {
  return {
      {.id = "speed/single",
       .description = "Time to the first token, and prefill and decode rates",
       .observe = observe_single,
       .judge =
           [](const CheckResults& results) { return with_openings_watched(results, judge_single); },
       .cost =
           [](const Audit& audit) {
             constexpr int64_t runs = warm_runs + measured_runs;
             return Cost{runs * one_run(audit).prompt_tokens, runs * one_run(audit).output_tokens};
           }},
      {.id = "speed/sweep",
       .description = "Throughput with ever more requests at once",
       .observe = observe_sweep,
       .judge =
           [](const CheckResults& results) { return with_openings_watched(results, judge_sweep); },
       .cost =
           [](const Audit& audit) {
             const auto requests = static_cast<int64_t>(2 * arms_for(audit).back());
             return Cost{requests * sweep_prompt, requests * sweep_reply};
           },
       .from_profile = Profile::standard}};
}

}  // namespace quantgate
