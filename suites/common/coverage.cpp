#include "suites/common/coverage.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace quantgate {

int64_t tokens_reached(const Exchange& exchange) {
  const Reply& reply = exchange.reply;
  const int64_t budget = exchange.budget();
  const int64_t written = reply.tokens_written();
  if (reply.completion_tokens || budget == 0) {
    return written;
  }
  // An estimate from bytes may be a quarter short of a budget that was spent.
  const bool spent = reply.finish_reason == "length" && 4 * written >= 3 * budget;
  return spent ? budget : std::min(written, budget);
}

int64_t longest_reply(const std::vector<Exchange>& exchanges) {
  int64_t longest = 0;
  for (const Exchange& exchange : exchanges) {
    longest = std::max(longest, tokens_reached(exchange));
  }
  return longest;
}

std::string prompt_length(const std::vector<Exchange>& exchanges, int64_t sent) {
  std::optional<int64_t> fewest;
  for (const Exchange& exchange : exchanges) {
    if (exchange.reply.prompt_tokens > 0) {
      fewest = std::min(*exchange.reply.prompt_tokens, fewest.value_or(INT64_MAX));
    }
  }
  return fewest ? std::to_string(*fewest) : fmt::format("about {}", sent);
}

Json LoadGauge::add(const Reply& reply) {
  const Stay own{reply.arrival.sent_at, reply.arrival.sent_at + reply.seconds};
  stays_.push_back(own);
  // The last of a crowd to end sees all of it.
  std::vector<std::pair<double, int>> events;
  for (auto stay = stays_.rbegin(); stay != stays_.rend() && stay->to >= own.from; ++stay) {
    events.insert(events.end(), {{stay->from, 1}, {stay->to, -1}});
  }
  std::ranges::sort(events);
  int held = 0;
  int most = 1;
  for (const auto& [time, change] : events) {
    held += change;
    most = std::max(most, held);
  }
  return Json::Object{{"asked", asked_}, {"reached", std::min<size_t>(most, asked_)}};
}

Load::Load(const CheckResults& results) {
  for (const auto& [key, stored] : results.observations().under(results.id())) {
    asked = std::max(asked, stored["load"]["asked"].if_integer().value_or(0));
    reached = std::max(reached, stored["load"]["reached"].if_integer().value_or(0));
    was_limited |=
        std::ranges::count(stored["reply"]["retries"].items_or_none(), Json("HTTP 429")) > 0;
  }
}

std::string Load::text() const {
  return reached == 0 ? "at a load that was not counted"
                      : fmt::format("up to {} in flight{}", reached,
                                    was_limited && reached < asked
                                        ? fmt::format(" (HTTP 429 kept it under {})", asked)
                                        : "");
}

void hold_to_concurrency(Judgement& judgement, const CheckResults& results) {
  if (!results.has("/concurrency")) {
    return;
  }
  if (const Load load(results); load.was_limited && load.reached < load.asked) {
    withhold_pass(judgement, fmt::format("HTTP 429 kept the load to {} of {} requests, so raise "
                                         "the server's limit or lower --concurrency",
                                         load.reached, load.asked));
  }
}

void withhold_pass(Judgement& judgement, const std::string& why) {
  if (judgement.verdict <= Verdict::inconclusive) {
    judgement.verdict = Verdict::inconclusive;
    judgement.summary += (judgement.summary.empty() ? "" : "; ") + why;
  }
}

}  // namespace quantgate
