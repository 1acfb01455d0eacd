// Do requests stay apart? Each prompt holds a code of its own, and any other prompt's code in a
// reply is a leak. A reply that merely misses its code is compared with the same request alone.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "core/text.hpp"
#include "suites/audit_check.hpp"
#include "suites/common/coverage.hpp"
#include "suites/common/ending_counts.hpp"
#include "suites/common/leaks.hpp"
#include "suites/common/recall.hpp"

namespace quantgate {
namespace {

constexpr int64_t neighbour_tokens = 256;
constexpr size_t neighbour_words = 100;
constexpr int64_t chunks_before_abort = 8;

// Rounds beyond the planned ones, after which a loss is looked at.
constexpr std::array<size_t, 2> further_rounds = {2, 6};

bool is_replay(const std::string& name) {
  return name.ends_with("-again");
}

int64_t session_tokens(const Audit& audit) {
  const int64_t wanted = audit.cached_prompt(audit.by_profile(400, 2000, 8000));
  const std::optional<int64_t> context = audit.count("context_tokens");
  return context && audit.endpoint.dialect().slots_share_context
             ? std::min(wanted, *context / static_cast<int64_t>(audit.load() + 1))
             : wanted;
}

// One round of a scenario. Trials are graded; neighbours only hold codes that must not leak.
class Round {
 public:
  Round(AuditClient& client, size_t number)
      : client_(client),
        number_(number),
        tokens_(session_tokens(client.audit())),
        words_(PromptSizer(client).words_for(tokens_)) {}

  size_t load() const { return client_.audit().load(); }

  Query trial(const std::string& name) {
    return trial(name, make_haystack(words_, 0.05, client_.random(named("trial", name))));
  }

  Query branch(const std::string& name, const std::string& trunk) {
    Query query = trial(name, make_branch(words_, client_.random(named("trunk", trunk)),
                                          client_.random(named("trial", name))));
    query.request.cache_group = client_.key(named("trunk", trunk));
    return query;
  }

  // The same prompt again, free to use the cache.
  Query replay(Query query) {
    query.name += "-again";
    query.request.cold = false;
    trials_.push_back(query);
    return query;
  }

  Query neighbour(const std::string& name) const {
    const std::string whole = named("neighbour", name);
    Query query =
        recall_query(client_, whole, make_story_request(neighbour_words, client_.random(whole)),
                     2 * neighbour_words, filler_mark().members());
    query.request.max_tokens = client_.audit().budget_after(2 * neighbour_words, neighbour_tokens);
    query.request.ignore_eos = true;
    return query;
  }

  void send(const std::vector<Query>& queries) { client_.ask_together(queries, queries.size()); }

  // The misses; or every prompt, which shows how often the model misses by itself.
  void ask_alone(bool every_prompt) {
    for (Query query : trials_) {
      if ((every_prompt && !is_replay(query.name)) || !is_recalled(client_.exchange(query.name))) {
        query.name = replace_all(query.name, "trial/", "alone/");
        query.request.cache_group = client_.key(query.name);
        query.request.cold = true;
        client_.ask(query);
      }
    }
  }

 private:
  std::string named(std::string_view kind, const std::string& name) const {
    return fmt::format("{}/{}-{}", kind, number_, name);
  }

  Query trial(const std::string& name, const Haystack& haystack) {
    trials_.push_back(recall_query(client_, named("trial", name), haystack, tokens_));
    return trials_.back();
  }

  AuditClient& client_;
  size_t number_;
  int64_t tokens_;
  size_t words_;
  std::vector<Query> trials_;
};

std::vector<Query> sessions(Round& round, size_t count) {
  std::vector<Query> queries;
  queries.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    queries.push_back(round.trial(std::to_string(i)));
  }
  return queries;
}

void play_concurrent(Round& round) {
  round.send(sessions(round, round.load()));
}

void play_cached(Round& round) {
  std::vector<Query> queries = sessions(round, round.load());
  round.send(queries);
  std::reverse(queries.begin(), queries.end());  // so that they meet other slots
  for (Query& query : queries) {
    query = round.replay(query);
  }
  round.send(queries);
}

void play_mixed(Round& round) {
  std::vector<Query> queries;
  for (size_t i = 0; i < (round.load() + 3) / 4; ++i) {
    queries.push_back(round.neighbour(std::to_string(i)));
    queries.back().request.background = true;
  }
  for (Query& query : sessions(round, round.load() - queries.size())) {
    query.request.waits_for_decoding = true;
    queries.push_back(query);
  }
  round.send(queries);
}

void play_aba(Round& round) {
  for (size_t i = 0; i < round.load() / 2; ++i) {
    const std::string trunk = std::to_string(i);
    const Query a = round.branch(trunk + "a", trunk);
    Query b = round.branch(trunk + "b", trunk);
    b.request.cold = false;
    for (const Query& query : {a, b, round.replay(a)}) {
      round.send({query});
    }
  }
}

void play_abort(Round& round) {
  for (size_t i = 0; i < round.load() / 2; ++i) {
    Query donor = round.neighbour(std::to_string(i));
    donor.request.reason_to_cancel = [](const Reply& reply) {
      return reply.arrival.chunks >= chunks_before_abort
                 ? std::optional<std::string>("it is the aborted neighbour")
                 : std::nullopt;
    };
    Query beside = round.trial(fmt::format("{}-beside", i));
    beside.request.waits_for_decoding = true;
    Query after = round.trial(fmt::format("{}-after", i));
    after.request.cold = false;  // as an ordinary client, which takes whatever its slot holds
    round.send({donor, beside});
    round.send({after});
  }
}

template <class Test>
bool any_under(const CheckResults& results, std::string_view name, Test test) {
  const std::vector<Exchange> all = results.exchanges(name);
  return std::any_of(all.begin(), all.end(), test);
}

bool some_overlapped(const CheckResults& results) {
  return any_under(results, "trial",
                   [](const Exchange& one) { return one.reply.arrival.overlapped(); });
}

bool a_replay_hit(const CheckResults& results) {
  return any_under(results, "trial",
                   [](const Exchange& one) { return is_replay(one.key) && one.hit_the_cache(); });
}

bool prefill_met_decode(const CheckResults& results) {
  return any_under(results, "neighbour", [&](const Exchange& neighbour) {
    const Arrival& long_one = neighbour.reply.arrival;
    return long_one.overlapped() && any_under(results, "trial", [&](const Exchange& trial) {
             const Arrival& own = trial.reply.arrival;
             return own.sent_at + own.first_text < long_one.sent_at + long_one.last_text;
           });
  });
}

bool one_was_aborted(const CheckResults& results) {
  return any_under(results, "neighbour",
                   [](const Exchange& one) { return one.reply.finish_reason == Reply::cancelled; });
}

struct Scenario {
  const char* id;
  const char* description;
  const char* setting;  // completes "found 4 of 4 codes"
  void (*play)(Round&);
  bool (*arose)(const CheckResults&);
  const char* never_arose;
  double requests_per_load;
};

constexpr const char* no_overlap =
    "the requests never overlapped: the server took them one at a time";
constexpr const char* no_hit =
    "no cache hit was seen: prefix caching is off, or the server does not report hits";

constexpr std::array<Scenario, 5> scenarios = {{
    {"isolation/concurrent", "Requests in flight together keep to their own prompts",
     "in concurrent requests", play_concurrent, some_overlapped, no_overlap, 1},
    {"isolation/cached", "So do their replays from the cache", "on cached replay", play_cached,
     a_replay_hit, no_hit, 2},
    {"isolation/mixed", "So do prompts that are read while others decode", "while others decode",
     play_mixed, prefill_met_decode, no_overlap, 1},
    {"isolation/aba", "A cached prompt survives another with the same start", "in A-B-A sequences",
     play_aba, a_replay_hit, no_hit, 1.5},
    {"isolation/abort", "An aborted request leaves nothing behind", "beside an aborted request",
     play_abort, one_was_aborted, "no request lasted long enough to be aborted", 1},
}};

struct Trials {
  Recall recall;
  size_t lost = 0;        // missed here and found alone
  size_t unanswered = 0;  // the budget ran out, here or alone after a miss here
  double p_value = 1;     // of first requests, or of replays, against the prompts alone

  size_t telling() const { return recall.found.hits + lost; }
  bool are_slips() const { return lost <= 1 && !is_over_the_limit(); }
  bool is_over_the_limit() const {
    return verdict_on_rate({lost, telling()}, {tolerated_rate, 0}) != Verdict::pass;
  }
  bool are_lost() const {
    return is_over_the_limit() &&
           p_value < audit_share::isolation_losses.level(2 * further_rounds.size());
  }
};

Trials trials_of(const CheckResults& results) {
  Trials trials{Recall(results.exchanges("trial"))};
  trials.unanswered = trials.recall.unanswered;
  std::map<bool, std::vector<Exchange>> by_replay;
  std::map<std::string, Exchange> alone_by_code;
  for (const Exchange& trial : results.exchanges("trial")) {
    by_replay[is_replay(trial.key)].push_back(trial);
    const std::string name =
        replace_all(trial.key.substr(results.id().size() + 1), "trial/", "alone/");
    if (results.has(name)) {
      const Exchange alone = results.exchange(name);
      alone_by_code.emplace(alone.expected.at("code").text(), alone);
      if (!Recall({trial}).misses.empty()) {
        trials.lost += is_recalled(alone) ? 1 : 0;
        trials.unanswered += Recall({alone}).unanswered;
      }
    }
  }
  std::vector<Exchange> alone;
  alone.reserve(alone_by_code.size());
  for (const auto& [code, exchange] : alone_by_code) {
    alone.push_back(exchange);
  }
  for (const auto& [replays, exchanges] : by_replay) {
    trials.p_value =
        std::min(trials.p_value, fisher_less(Recall(exchanges).found, Recall(alone).found));
  }
  return trials;
}

void observe(const Scenario& scenario, AuditClient& client) {
  // A leak needs no able model, so the first round is played whatever the easy task showed.
  const bool able = ask_easy_task(client, shared_easy_task);
  const Audit& audit = client.audit();
  client.remember("plan", Json::Object{{"tokens", session_tokens(audit)}});
  std::vector<Round> rounds;
  const auto play_up_to = [&](size_t count) {
    while (rounds.size() < count) {
      scenario.play(rounds.emplace_back(client, rounds.size()));
      if (able) {
        rounds.back().ask_alone(false);
      }
    }
  };
  const size_t planned = audit.by_profile(1, 1, 3);
  play_up_to(planned);
  if (trials_of(client).lost == 0) {
    return;
  }
  // Further rounds tell a slip from a fault.
  for (const size_t more : further_rounds) {
    play_up_to(planned + more);
    if (!trials_of(client).is_over_the_limit()) {
      return;
    }
    for (Round& round : rounds) {
      round.ask_alone(true);
    }
    if (trials_of(client).are_lost()) {
      return;
    }
  }
}

Judgement judge_trials(const Scenario& scenario, const Trials& trials) {
  const Recall& recall = trials.recall;
  Judgement judgement{.verdict = Verdict::inconclusive,
                      .summary = fmt::format("found {} codes {}", recall.score(), scenario.setting),
                      .metrics = {{"found", static_cast<double>(recall.found.hits)},
                                  {"asked", static_cast<double>(recall.found.trials)},
                                  {"lost", static_cast<double>(trials.lost)},
                                  {"p_value", trials.p_value}},
                      .evidence = {.misses = recall.misses}};
  if (trials.are_lost()) {
    judgement.verdict = Verdict::fail;
    judgement.summary +=
        fmt::format(", yet {} of the misses were found alone and cold (p = {:.2g})", trials.lost,
                    trials.p_value);
  } else if (trials.unanswered > 0) {
    judgement.summary += "; others ran out of budget first, so raise --max-tokens";
  } else if (2 * trials.telling() <= recall.found.trials || recall.found.trials == 0) {
    judgement.summary += "; the rest are missed alone too, so see needle/recall";
  } else if (!trials.are_slips()) {
    judgement.summary += fmt::format(
        ", and {} of the misses alone: too many to pass and too few to fail; try another --seed",
        trials.lost);
  } else {
    judgement.verdict = Verdict::pass;
    judgement.summary += ", and no other request's";
  }
  return judgement;
}

// The codes of its own requests are judged apart, so that their verdict is the same alone.
std::optional<Judgement> find_leaks(const Scenario& scenario, const CheckResults& results) {
  const std::vector<Exchange> replies = results.exchanges();
  std::vector<Exchange> owners = results.exchanges(shared_easy_task);
  owners.insert(owners.end(), replies.begin(), replies.end());
  const double level = audit_share::isolation_leaks.level();
  std::optional<Judgement> leak = judge_leaks(replies, owners, scenario.setting, 0.8 * level);
  if (leak && leak->verdict == Verdict::fail) {
    return leak;
  }
  owners.clear();
  for (const Scenario* earlier = scenarios.data(); earlier != &scenario; ++earlier) {
    std::ranges::move(CheckResults(results.observations(), earlier->id).exchanges(),
                      std::back_inserter(owners));
  }
  if (auto stale = judge_leaks(replies, owners, scenario.setting, 0.2 * level);
      stale && (!leak || stale->verdict == Verdict::fail)) {
    stale->summary += "; that is an earlier check's";
    stale->evidence.rerun_only = "isolation/*";
    return stale;
  }
  return leak;
}

Judgement judge(const Scenario& scenario, const CheckResults& results) {
  const std::optional<Judgement> leak = find_leaks(scenario, results);
  if (leak && leak->verdict == Verdict::fail) {
    return *leak;
  }
  if (auto weak = judge_easy_task(easy_task_replies(results, shared_easy_task))) {
    return leak.value_or(*weak);
  }
  Judgement judgement = judge_trials(scenario, trials_of(results));
  if (leak && judgement.verdict != Verdict::fail) {
    return *leak;
  }
  if (judgement.verdict == Verdict::pass && !scenario.arose(results)) {
    return {Verdict::skipped, scenario.never_arose};
  }
  judgement.reach = fmt::format(
      "Isolation: prompts of {} tokens, {}.",
      prompt_length(results.exchanges("trial"), results.at("plan").at("tokens").integer()),
      Load(results).text());
  return judgement;
}

}  // namespace

std::vector<AuditCheck> isolation_checks() {
  std::vector<AuditCheck> checks;
  checks.reserve(scenarios.size());
  for (const Scenario& scenario : scenarios) {
    checks.push_back(
        {.id = scenario.id,
         .description = scenario.description,
         .observe = [&scenario](AuditClient& client) { observe(scenario, client); },
         .judge = [&scenario](const CheckResults& results) { return judge(scenario, results); },
         .cost =
             [&scenario](const Audit& audit) {
               const auto requests = static_cast<int64_t>(
                   scenario.requests_per_load *
                   static_cast<double>(audit.load() * audit.by_profile(1, 1, 3)));
               return Cost{requests * session_tokens(audit), requests * 25};
             },
         .shared_replies = shared_easy_task});
  }
  return checks;
}

}  // namespace quantgate
