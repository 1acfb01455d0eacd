// One greedy request, sent two ways that should compute the same thing: alone and under load, cold
// and cached, streamed and not. The ways round differently, so replies may part at a near-tie.

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/text.hpp"
#include "suites/audit_check.hpp"
#include "suites/common/coverage.hpp"
#include "suites/common/ending_counts.hpp"
#include "suites/common/filler.hpp"
#include "suites/common/fork.hpp"
#include "suites/common/recall.hpp"

namespace quantgate {
namespace {

constexpr int64_t reply_tokens = 40;
constexpr int top_logprobs = 10;
constexpr size_t pairs_in_a_round = 4;

// Of each way, where no logprobs measure a fork. A server that does not repeat itself splits them
// so by chance once in 2,048 pairs at most, and in two of eight pairs once in 150,000 audits.
constexpr size_t repeats_to_convict = 6;
static_assert(1.0 / 150'000 < audit_share::forks.level(3));

constexpr std::array topics = {
    "how a sailing boat goes upwind", "why bread rises",      "what a hash table is",
    "how rivers shape valleys",       "why the sky is blue",  "how a bank makes money",
    "what a compiler does",           "how bees find flowers"};

struct Way {
  const char* id;
  const char* description;
  const char* contrast;     // completes "4 prompts gave the same text"
  const char* never_arose;  // why it is skipped
  void (*send)(AuditClient&, size_t round);
  bool (*arose)(const Exchange& plain, const Exchange& twin);
};

Query query_of(AuditClient& client, size_t pair, std::string_view side) {
  const std::string name = fmt::format("{}/{}", side, pair);
  return {name,
          {.prompt = fmt::format("Explain {}.", topics.at(pair % topics.size())),
           .max_tokens = std::min(reply_tokens, client.audit().answer_budget()),
           .seed = client.sampler_seed(std::to_string(pair)),
           .top_logprobs = logprobs_on_offer(client, top_logprobs),
           .cache_group = client.key(name),
           .cold = true}};
}

void send_under_load(AuditClient& client, size_t round) {
  std::vector<Query> twins;
  for (size_t pair = round * pairs_in_a_round; twins.size() < pairs_in_a_round; ++pair) {
    client.ask(query_of(client, pair, "plain"));
    twins.push_back(query_of(client, pair, "twin"));
  }
  // The batch's size chooses the kernels and the CUDA graph.
  while (twins.size() < client.audit().load()) {
    twins.push_back(query_of(client, twins.size(), fmt::format("load-{}", round)));
  }
  client.ask_together(twins, client.audit().load());
}

void send_cached(AuditClient& client, size_t round) {
  const size_t words = PromptSizer(client).words_for(client.audit().cached_prompt(300));
  for (size_t i = 0; i < pairs_in_a_round; ++i) {
    const size_t pair = round * pairs_in_a_round + i;
    Query query = query_of(client, pair, "plain");
    Random random = client.random(query.name);
    query.request.prompt = join(filler_sentences(words, random), " ") +
                           "\n\nDescribe two of these people, and what they did.";
    client.ask(query);
    query.name = fmt::format("twin/{}", pair);
    query.request.cold = false;
    client.ask_together({query}, 1);
  }
}

std::string repeat_of(std::string_view side, size_t repeat) {
  return fmt::format("{}-again-{}", side, repeat);
}

// How many times each way has given its own text, or 0 once either gave another.
size_t times_repeated(const CheckResults& results, size_t pair) {
  const auto name = [&](std::string_view side) { return fmt::format("{}/{}", side, pair); };
  size_t times = 1;
  for (; results.has(name(repeat_of("twin", times))); ++times) {
    for (const char* side : {"plain", "twin"}) {
      if (find_fork(results.exchange(name(side)), results.exchange(name(repeat_of(side, times))))) {
        return 0;
      }
    }
  }
  return times;
}

void send_unstreamed(AuditClient& client, size_t round) {
  for (size_t i = 0; i < pairs_in_a_round; ++i) {
    const size_t pair = round * pairs_in_a_round + i;
    const auto ask_both = [&](std::string_view plain, std::string_view twin) {
      const Exchange streamed = client.ask(query_of(client, pair, plain));
      Query whole = query_of(client, pair, twin);
      whole.request.streamed = false;
      return find_fork(streamed, client.ask(whole));
    };
    const std::optional<Fork> fork = ask_both("plain", "twin");
    for (size_t repeat = 1;
         fork && !fork->nats && repeat < repeats_to_convict && times_repeated(client, pair) > 0;
         ++repeat) {
      ask_both(repeat_of("plain", repeat), repeat_of("twin", repeat));
    }
  }
}

struct Pairs {
  size_t sent = 0;
  size_t arose = 0;
  size_t empty = 0;
  size_t unexplained_by_chance = 0;  // unmeasured forks where each way repeats itself
  Noise noise;
  std::vector<Fork> forks;

  template <class Test>
  size_t count(Test test) const {
    return std::count_if(forks.begin(), forks.end(), test);
  }
  size_t near_ties() const {
    return count(
        [&](const Fork& fork) { return fork.nats_are_exact && fork.nats <= noise.near_tie(); });
  }
  size_t corrupt() const {
    return unexplained_by_chance +
           count([&](const Fork& fork) { return fork.nats > noise.corrupt(); });
  }
  bool all_fork_at_once() const {
    return forks_at_once_too_often(
        {count([](const Fork& fork) { return !fork.nats && fork.is_in_first_word(); }), sent});
  }
};

// A budget may end inside a character or a tag, which one way holds back.
bool differs_only_at_the_cut(const Fork& fork, const Reply& reply) {
  return !reply.stopped_by_itself() && !fork.token &&
         fork.first_goes_on.size() + fork.second_goes_on.size() <= 8;
}

Pairs pairs_of(const Way& way, const CheckResults& results) {
  Pairs pairs;
  for (size_t i = 0; i < pairs_in_a_round || results.has(fmt::format("twin/{}", i)); ++i) {
    const Exchange plain = results.exchange(fmt::format("plain/{}", i));
    const Exchange twin = results.exchange(fmt::format("twin/{}", i));
    ++pairs.sent;
    pairs.arose += way.arose(plain, twin) ? 1 : 0;
    pairs.empty += trim(plain.reply.text()).empty() || trim(twin.reply.text()).empty() ? 1 : 0;
    pairs.noise.add(plain.reply, twin.reply);
    const std::optional<Fork> fork = find_fork(plain, twin);
    if (!fork || differs_only_at_the_cut(*fork, plain.reply)) {
      continue;
    }
    pairs.forks.push_back(*fork);
    pairs.unexplained_by_chance += times_repeated(results, i) == repeats_to_convict ? 1 : 0;
  }
  return pairs;
}

void observe(const Way& way, AuditClient& client) {
  way.send(client, 0);
  const Pairs pairs = pairs_of(way, client);
  const bool in_doubt = pairs.near_ties() < pairs.forks.size() && pairs.corrupt() < 2;
  if (in_doubt || watch_is_in_doubt(client) || client.audit().options.profile != Profile::quick) {
    way.send(client, 1);
  }
}

Judgement judge_forks(const Way& way, const Pairs& pairs) {
  const auto doubt = [](const Fork& fork) { return fork.nats.value_or(rounding_nats); };
  const Fork& worst =
      *std::max_element(pairs.forks.begin(), pairs.forks.end(),
                        [&](const Fork& a, const Fork& b) { return doubt(a) < doubt(b); });
  Judgement judgement{.evidence = worst.evidence()};
  if (worst.nats) {
    judgement.metrics["logprob_gap"] = *worst.nats;
    judgement.bounds["logprob_gap"] = {
        pairs.noise.near_tie(), "four BF16 steps, or twice the drift of the tokens that agree"};
  }
  const auto conclude = [&](Verdict verdict, const std::string& why) {
    judgement.verdict = verdict;
    judgement.summary = fmt::format("{} of {} replies differ {}, one {}: {}", pairs.forks.size(),
                                    pairs.sent, way.contrast, worst.where(), why);
    return judgement;
  };
  if (pairs.corrupt() >= 2) {
    return conclude(Verdict::fail,
                    worst.nats > pairs.noise.corrupt()
                        ? fmt::format("a logprob gap of {:.2f} is no near-tie", *worst.nats)
                        : "each way repeats itself, so they return different text");
  }
  if (pairs.all_fork_at_once()) {
    return conclude(Verdict::fail, "every one forks in its first word, too often for near-ties");
  }
  if (pairs.near_ties() == pairs.forks.size()) {
    return conclude(Verdict::pass, "only at near-ties, which rounding explains");
  }
  return conclude(
      Verdict::inconclusive,
      worst.nats > pairs.noise.near_tie()
          ? fmt::format("a logprob gap of {:.2f} is wide for rounding, but two over {:.2f} "
                        "would fail; try another --seed",
                        *worst.nats, pairs.noise.corrupt())
          : "the server gave no logprobs for those tokens, which would tell a near-tie "
            "from corruption; enable them, or turn speculation off");
}

Judgement judge(const Way& way, const CheckResults& results) {
  const Pairs pairs = pairs_of(way, results);
  Judgement judgement =
      pairs.forks.empty() ? Judgement{Verdict::pass, fmt::format("{} prompts gave the same text {}",
                                                                 pairs.sent, way.contrast)}
                          : judge_forks(way, pairs);
  if (judgement.verdict == Verdict::pass && pairs.empty > 0) {
    return {Verdict::inconclusive, "some replies are empty, which proves nothing; see termination"};
  }
  if (judgement.verdict == Verdict::pass && 2 * pairs.arose < pairs.sent) {
    return {Verdict::skipped, way.never_arose};
  }
  judgement.metrics["pairs_that_differ"] = static_cast<double>(pairs.forks.size());
  judgement.metrics["drift"] = pairs.noise.drift;
  judgement.reach =
      fmt::format("Twins: greedy, up to {} output tokens{}.", longest_reply(results.exchanges()),
                  way.send == send_under_load ? ", " + Load(results).text() : "");
  return judgement;
}

constexpr std::array<Way, 3> ways = {{
    {"determinism/load", "A reply is the same alone and under load", "alone and under load",
     "the requests never overlapped: the server took them one at a time", send_under_load,
     [](const Exchange&, const Exchange& twin) { return twin.reply.arrival.overlapped(); }},
    {"determinism/cache", "A reply is the same cold and cached", "cold and cached",
     "no cache hit was seen: prefix caching is off, or the server does not report hits",
     send_cached,
     [](const Exchange& plain, const Exchange& twin) {
       return twin.hit_the_cache() && !plain.hit_the_cache();
     }},
    {"determinism/stream", "A reply is the same streamed and whole", "streamed and whole", "",
     send_unstreamed, [](const Exchange&, const Exchange&) { return true; }},
}};

}  // namespace

std::vector<AuditCheck> determinism_load_cache_stream() {
  std::vector<AuditCheck> checks;
  checks.reserve(ways.size());
  for (const Way& way : ways) {
    checks.push_back(
        {.id = way.id,
         .description = way.description,
         .observe = [&way](AuditClient& client) { observe(way, client); },
         .judge = [&way](const CheckResults& results) { return judge(way, results); },
         .cost =
             [&way](const Audit& audit) {
               const int64_t requests = audit.by_profile(2, 4, 4) * int64_t{pairs_in_a_round};
               const int64_t prompt = way.send == send_cached ? audit.cached_prompt(300) : 40;
               return Cost{requests * prompt, requests * reply_tokens};
             },
         .try_routes = [](AuditClient& client) { logprobs_on_offer(client, top_logprobs); }});
  }
  return checks;
}

}  // namespace quantgate
