// Does the server stay right under sustained load? Some faults need hundreds of requests, with ten
// or more in flight. Canaries are asked before the load, inside it and after it.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/text.hpp"
#include "suites/audit_check.hpp"
#include "suites/common/coverage.hpp"
#include "suites/common/ending_counts.hpp"
#include "suites/common/leaks.hpp"
#include "suites/common/recall.hpp"
#include "suites/common/timing.hpp"
#include "suites/detector/detector.hpp"

namespace quantgate {
namespace {

using Object = Json::Object;

constexpr int64_t usual_requests = 500;
constexpr size_t usual_in_flight = 12;
constexpr int64_t opening_words = 120;
constexpr int64_t turn_tokens = 150;  // a question and its answer, as kept in the history
constexpr size_t answer_bytes_kept = 400;
constexpr size_t stretches = 8;
constexpr std::array follow_ups = {"Describe one of the people in the text, in a few sentences.",
                                   "Which of the things in it is worth the most, and why?",
                                   "Write a short letter from one of them to another.",
                                   "Suggest what might happen next, briefly.",
                                   "Sum up our conversation in three sentences."};

size_t requests_for(const Audit& audit) {
  return audit.options.soak.value_or(usual_requests);
}

int64_t conversation_tokens(size_t turns) {
  return 2 * opening_words + turn_tokens * static_cast<int64_t>(turns);
}

// Conversations of several turns, each with a code of its own. Twice as many are kept as are in
// flight, so that the load holds while the slowest reply of a wave ends.
class Conversations {
 public:
  Conversations(AuditClient& client, size_t count) : client_(client), open_(count) {
    while (turns_ > 1 && conversation_tokens(turns_) > client.audit().longest_prompt() / 2) {
      --turns_;
    }
  }

  size_t count() const { return open_.size(); }

  Query next(size_t index) {
    const std::string name = fmt::format("request/{:07}", index);
    Query& query = open_[index % count()];
    if (const size_t turn = index / count() % turns_; turn == 0) {
      query = recall_query(client_, name, make_haystack(opening_words, 0.05, client_.random(name)),
                           conversation_tokens(turns_));
      query.request.cold = false;
      query.request.production_sampler = true;
    } else {
      // A loop in the history would bring on the next, and each turn must be a trial of its own.
      const Exchange last = client_.exchange(query.name);
      const std::string said =
          is_breakdown(classify(last.reply, last.request).kind) ? "" : last.reply.answer();
      Json::Array& history = query.request.history;
      history.emplace_back(Object{{"role", "user"}, {"content", query.request.prompt}});
      history.emplace_back(
          Object{{"role", "assistant"},
                 {"content", said.empty() ? "..." : excerpt(said, answer_bytes_kept)}});
      query.request.prompt = follow_ups.at(turn - 1);
      query.request.seed = client_.sampler_seed(name);
    }
    query.name = name;
    return query;
  }

 private:
  AuditClient& client_;
  std::vector<Query> open_;
  size_t turns_ = follow_ups.size() + 1;
};

void take_readings(AuditClient& client, const std::string& when) {
  for (size_t i = 0; i < 3; ++i) {
    client.ask(timed_query(client, fmt::format("speed-{}/{}", when, i), 200, 64));
  }
}

void note_free_memory(AuditClient& client, const char* name) {
  if (const std::unique_ptr<GpuWatch>& gpus = client.audit().gpus) {
    gpus->take_least_free();  // what was lowest before now does not count
    client.remember(name, gpus->take_least_free());
  }
}

void observe(AuditClient& client) {
  const Audit& audit = client.audit();
  const size_t in_flight =
      audit.load_under_test(usual_in_flight, conversation_tokens(follow_ups.size() + 1));
  const size_t requests = requests_for(audit);
  client.remember("plan", Object{{"requests", requests}, {"in_flight", in_flight}});
  if (!ask_easy_task(client, "before")) {
    return;
  }
  ask_short_haystacks(client, "before/1");  // these cannot be asked once they are needed
  take_readings(client, "before");
  Conversations conversations(client, 2 * in_flight);
  for (size_t first = 0; first < requests; first += conversations.count()) {
    std::vector<Query> wave;
    for (size_t index = first; index < std::min(first + conversations.count(), requests); ++index) {
      wave.push_back(conversations.next(index));
    }
    const std::string name = fmt::format("during/{:07}", first + wave.size() / 2);
    wave.insert(wave.begin() + static_cast<ptrdiff_t>(wave.size() / 2),
                recall_query(client, name, make_haystack(easy_words, 0.5, client.random(name)),
                             4 * easy_words));
    client.ask_all(wave, in_flight);
    note_free_memory(client, "free-warm");
  }
  note_free_memory(client, "free-after");
  if (!ask_easy_task(client, "after")) {
    ask_short_haystacks(client, "after/1");
  }
  take_readings(client, "after");
}

struct Traffic {
  EndingCounts all;
  EndingCounts last_quarter;  // a late fault would be thinned out in the whole
  std::vector<size_t> failed;
  size_t overlapped = 0;
  size_t turns = 0;

  Traffic(const std::vector<Exchange>& exchanges, size_t planned) {
    for (const Exchange& exchange : exchanges) {
      const auto index = static_cast<size_t>(
          parse_number(exchange.key.substr(exchange.key.rfind('/') + 1)).value_or(0));
      if (is_breakdown(all.add(exchange, exchange.key))) {
        failed.push_back(index);
      }
      if (4 * index >= 3 * planned) {
        last_quarter.add(exchange, exchange.key);
      }
      overlapped += exchange.reply.arrival.overlapped() ? 1 : 0;
      turns = std::max(turns, (exchange.request["messages"].items_or_none().size() + 1) / 2);
    }
  }

  std::vector<std::string> table(size_t planned) const {
    std::vector<std::string> rows;
    const size_t step = (planned + stretches - 1) / stretches;
    for (size_t first = 0; !failed.empty() && first < planned; first += step) {
      const size_t end = std::min(first + step, planned);
      rows.push_back(fmt::format("requests {} to {}: {} broke down", first, end - 1,
                                 std::count_if(failed.begin(), failed.end(), [&](size_t at) {
                                   return at >= first && at < end;
                                 })));
    }
    return rows;
  }
};

// The summary's last part.
std::string add_drift(const CheckResults& results, Judgement& judgement) {
  std::string text;
  const double speed = Speeds(results.exchanges("speed-after")).decode_rate /
                       Speeds(results.exchanges("speed-before")).decode_rate;
  if (std::isfinite(speed)) {
    judgement.metrics["decode_rate_ratio"] = speed;
    text += fmt::format("; decode speed {:+.0f}%", 100 * (speed - 1));
  }
  if (results.has("free-after") && results.at("free-after").if_number()) {
    const double change = results.at("free-after").number() - results.at("free-warm").number();
    judgement.metrics["free_mib_change"] = change;
    text += fmt::format("; free memory {:+.0f} MiB", change);
  }
  return text;
}

Judgement judge_canaries(const CheckResults& results, const Traffic& traffic) {
  const Recall before(results.exchanges("before"));
  const Recall during(results.exchanges("during"));
  const Recall after(results.exchanges("after"));
  Judgement judgement{
      .verdict = Verdict::pass,
      .summary = fmt::format(
          "{} of {} requests broke down; canaries found {} before, {} during and {} after",
          traffic.failed.size(), traffic.all.replies(), before.score(), during.score(),
          after.score()),
      .evidence = {.details = {{"misses_during", during.misses}, {"misses_after", after.misses}}}};
  const double p_value =
      std::min(fisher_less(during.found, before.found), fisher_less(after.found, before.found));
  if (p_value < audit_share::soak_canaries.level(2)) {
    judgement.verdict = Verdict::fail;
    judgement.summary += ": recall decays under load";
  } else if (!after.shows_ability() || !during.shows_ability()) {
    judgement.verdict = Verdict::inconclusive;
    judgement.summary += ": too many misses to pass, so raise --soak or --max-tokens";
  }
  return judgement;
}

struct Part {
  std::string where;
  EndingCounts endings;
};

std::vector<Part> parts_of(const CheckResults& results, const Traffic& traffic) {
  EndingCounts canaries;
  for (const char* when : {"before", "during", "after"}) {
    std::ranges::for_each(results.exchanges(when), [&](const Exchange& one) { canaries.add(one); });
  }
  return {{"", traffic.all},
          {"in the last quarter, ", traffic.last_quarter},
          {"among the canaries, ", canaries},
          {"after the load, ", EndingCounts(results.exchanges("after"))}};
}

void hold_to_the_plan(Judgement& judgement, const CheckResults& results, const Traffic& traffic) {
  if (const size_t spent = traffic.all.count(Ending::budget_spent);
      2 * spent > traffic.all.replies()) {
    withhold_pass(judgement,
                  fmt::format("{} ran out of budget with no answer, so raise --max-tokens", spent));
  }
  if (const Load load(results);
      results.has("/concurrency") && load.asked < results.at("/concurrency").integer()) {
    withhold_pass(judgement, "they are too few to make the load of --concurrency, so raise --soak");
  }
}

Judgement judge(const CheckResults& results) {
  if (auto weak = judge_easy_task(easy_task_replies(results, "before"))) {
    return *weak;
  }
  const auto planned = static_cast<size_t>(results.at("plan").at("requests").integer());
  const Traffic traffic(results.exchanges("request"), planned);
  const std::vector<Exchange> all = results.exchanges();
  std::optional<Judgement> fault =
      judge_leaks(all, all, "under load", audit_share::soak_leaks.level());
  const std::vector<Part> parts = parts_of(results, traffic);
  const RateLimit limit = loop_limit(results, audit_share::soak_breakdowns.level(parts.size()));
  for (const auto& [where, endings] : parts) {
    if (auto found = endings.fault(limit); found && (!fault || fault->verdict != Verdict::fail)) {
      fault = found;
      fault->summary.insert(0, where);
    }
  }
  Judgement judgement = judge_canaries(results, traffic);
  if (fault && fault->verdict >= judgement.verdict) {
    judgement = *fault;
  }
  if (judgement.verdict != Verdict::fail && traffic.all.replies() < planned) {
    throw DataError(fmt::format("it has only {} of {} replies", traffic.all.replies(), planned));
  }
  for (const auto& [where, endings] : parts) {
    Judgement own{Verdict::pass};
    endings.hold(own, limit, "raise --soak");
    if (own.verdict > judgement.verdict) {
      withhold_pass(judgement, where + own.summary);
    }
  }
  hold_to_the_plan(judgement, results, traffic);
  if (!traffic.failed.empty()) {
    judgement.metrics["first_failed_request"] = static_cast<double>(traffic.failed.front());
    judgement.summary += fmt::format("; the first was request {}", traffic.failed.front());
    judgement.evidence.table = traffic.table(planned);
    judgement.evidence.details["failed_requests"] = traffic.failed;
  }
  judgement.summary += add_drift(results, judgement);
  judgement.reach = fmt::format(
      "Soak: {} requests in conversations of up to {}, {}. Drift is reported, not judged.",
      traffic.all.replies(), count_of(traffic.turns, "turn", "turns"),
      traffic.overlapped > 0 ? Load(results).text() : "served one at a time");
  return judgement;
}

}  // namespace

std::vector<AuditCheck> soak_conversations() {
  return {{.id = "soak/conversations",
           .description = "Canaries survive sustained multi-turn load (--soak)",
           .observe = observe,
           .judge = judge,
           .cost =
               [](const Audit& audit) {
                 const auto requests = static_cast<int64_t>(requests_for(audit));
                 return Cost{requests * conversation_tokens(2), requests * 100};
               },
           .is_wanted = [](const Audit& audit) { return audit.options.soak.has_value(); },
           .counts_loops_itself = true}};
}

}  // namespace quantgate
