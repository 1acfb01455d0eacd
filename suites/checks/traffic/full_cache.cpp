// Sends more than the KV pool holds, so that blocks are evicted and requests preempted. A reply
// that goes wrong is asked for again alone, where the logprobs tell a near-tie from corruption.

#include <fmt/core.h>

#include <algorithm>

#include "core/causes.hpp"
#include "core/text.hpp"
#include "suites/common/alarm_budget.hpp"
#include "suites/common/fork.hpp"
#include "suites/common/leaks.hpp"
#include "suites/common/recall.hpp"
#include "suites/traffic/inquest.hpp"
#include "suites/traffic/tasks.hpp"

namespace quantgate {
namespace traffic {
namespace {

using enum Level;

constexpr int64_t usual_requests = 32;
constexpr int64_t most_requests = 200;
constexpr int64_t reply_tokens = 400;
constexpr size_t visitors = 4;
constexpr size_t most_rounds = 3;
constexpr size_t most_twins = 8;  // in a round
constexpr double widest_fork = 2 * widest_near_tie;

int64_t pool_of(const Audit& audit) {
  if (const std::optional<int64_t> told = audit.count("kv_capacity_tokens")) {
    return *told;
  }
  if (const std::optional<double> slots = audit.last_counters.contains("pool_slots")
                                              ? audit.last_counters.at("pool_slots").if_number()
                                              : std::nullopt) {
    return static_cast<int64_t>(std::min(*slots, 1e8));
  }
  // llama.cpp and Ollama keep a context for each slot.
  const Dialect& dialect = audit.endpoint.dialect();
  return dialect.slots_share_context || dialect.has_ollama_api
             ? audit.count("context_tokens").value_or(0) * audit.count("slots").value_or(0)
             : 0;
}

// The prompts of as many as may run at once fill the pool, so that their replies overflow it. A
// quarter more wait their turn, and keep it full.
Json plan_of(const Audit& audit, const Player& player) {
  const int64_t pool = pool_of(audit);
  const int64_t slots = audit.count("slots").value_or(most_requests);
  const bool is_shared = audit.endpoint.dialect().slots_share_context;
  const int64_t room = player.room_for(is_shared ? static_cast<size_t>(slots) : 1);
  const int64_t reply =
      std::min({reply_tokens, room / 3, audit.options.max_tokens.value_or(reply_tokens)});
  const int64_t prompt =
      std::min(std::max(pool / std::min(usual_requests, slots), reply), room - reply);
  const int64_t running =
      std::clamp<int64_t>(pool / std::max<int64_t>(prompt, 1), 2, most_requests);
  Shape filling({streamed});
  filling.text_words = player.words_for(reply * 9 / 10);
  filling.note_words = player.words_for(prompt - reply - 80);
  Shape visiting({recall, streamed, shared});
  visiting.note_words = player.words_to_cache();
  return Json::Object{{"pool", pool},
                      {"requests", running + (running + 3) / 4},
                      {"filling", to_json(filling)},
                      {"visiting", to_json(visiting)}};
}

// How far a greedy reply is behind its twin's best token, where the two part.
std::optional<double> gap_at_the_fork(const Reply& reply, const Reply& twin) {
  const std::string text = reply.text();
  std::string_view rest = text;
  for (const GeneratedToken& token : twin.tokens) {
    if (rest.starts_with(token.token)) {
      rest.remove_prefix(token.token.size());
      continue;
    }
    if (rest.empty() || token.top.size() < 2) {
      break;
    }
    double best = token.top.front().logprob;
    double taken = best;  // at most the last that is listed
    for (const Candidate& one : token.top) {
      best = std::max(best, one.logprob);
      taken = std::min(taken, one.logprob);
    }
    for (const Candidate& one : token.top) {
      taken =
          !one.token.empty() && rest.starts_with(one.token) ? std::max(taken, one.logprob) : taken;
    }
    return best - taken;
  }
  return std::nullopt;
}

class Rounds {
 public:
  // `revisit` asks a first visit's questions again, in their cache groups.
  Rounds(const CheckResults& results, Play play, Play revisit)
      : play_(std::move(play)),
        revisit_(std::move(revisit)),
        plan_(results.at("plan")),
        lists_logprobs_(results.at("lists-logprobs").boolean()),
        is_capable_(is_capable(results)) {
    for (size_t round = 0; round < most_rounds && !is_faulty() && (round == 0 || is_in_doubt());
         ++round) {
      play_round(round);
    }
  }

  // Two forks that no rounding explains convict, as in the determinism checks. Without logprobs it
  // takes four replies of a capable model that leave their text, and are right alone.
  bool is_faulty() const { return garbled > 0 || wide >= 2 || changed.size() >= 4; }
  bool is_in_doubt() const { return !changed.empty() || (preemptions && *preemptions < 3); }

  size_t replies = 0;
  size_t garbled = 0;
  size_t wide = 0;
  std::vector<Attempt> changed;  // and sound alone
  std::optional<Attempt> always_garbled;
  std::optional<double> preemptions;
  int64_t tokens = 0;
  size_t evicted = 0;

 private:
  void play_round(size_t round) {
    const std::string visit = fmt::format("visit/{}", round);
    const std::string fill = fmt::format("fill/{}", round);
    const std::vector<Part> early =
        parts_of(Crowd(visitors, shape_from_json(plan_.at("visiting"))), visit);
    const std::vector<Part> crowd =
        parts_of(Crowd(static_cast<size_t>(std::clamp<int64_t>(plan_.at("requests").integer(), 1,
                                                               2 * most_requests)),
                       shape_from_json(plan_.at("filling"))),
                 fill);
    const std::vector<Attempt> first = play_(visit, early);
    const std::vector<Attempt> filling = play_(fill, crowd);
    const std::vector<Attempt> again = revisit_(visit, early);
    if (const auto moved = filling.front().exchange.counted["preemptions"].if_number()) {
      preemptions = preemptions.value_or(0) + *moved;
    }
    std::vector<std::pair<const Attempt*, const Part*>> flawed;
    for (size_t i = 0; i < crowd.size(); ++i) {
      tokens += filling[i].exchange.reply.prompt_tokens.value_or(0) +
                filling[i].exchange.reply.tokens_written();
      flawed.emplace_back(&filling[i], &crowd[i]);
    }
    for (size_t i = 0; i < visitors; ++i) {
      evicted += first[i].exchange.hit_the_cache() && !again[i].exchange.hit_the_cache() ? 1 : 0;
      if (!first[i].flaw) {
        flawed.emplace_back(&again[i], &early[i]);
      }
    }
    replies +=
        std::ranges::count_if(flawed, [](const auto& one) { return one.first->is_answered; });
    std::erase_if(flawed, [](const auto& one) { return !one.first->flaw; });
    std::ranges::stable_sort(flawed, std::greater(),
                             [](const auto& one) { return gravity_of(*one.first); });
    flawed.resize(std::min(flawed.size(), most_twins));
    for (const auto& [attempt, part] : flawed) {
      compare_with_its_twin(*attempt, *part);
    }
  }

  static Gravity gravity_of(const Attempt& attempt) {
    return attempt.flaw ? attempt.flaw->gravity : Gravity::shortfall;
  }

  void compare_with_its_twin(const Attempt& attempt, const Part& part) {
    const Shape alone = part.shape.with(cold).with(lists_logprobs_ ? logprobs : no_logprobs);
    const Attempt twin = play_("twin/" + part.draw, {{alone, part.draw}}).front();
    const std::optional<double> gap = gap_at_the_fork(attempt.exchange.reply, twin.exchange.reply);
    const bool is_garbled =
        gravity_of(attempt) >= Gravity::garbled && (is_capable_ || !part.shape.takes_skill());
    if (is_garbled && gravity_of(twin) >= Gravity::garbled) {
      always_garbled = attempt;
    } else if (is_garbled || gap > widest_fork ||
               (!gap && is_capable_ && gravity_of(attempt) == Gravity::wrong && !twin.flaw)) {
      changed.push_back(attempt);
      garbled += is_garbled ? 1 : 0;
      wide += gap > widest_fork ? 1 : 0;
    }
  }

  Play play_;
  Play revisit_;
  Json plan_;
  bool lists_logprobs_;
  bool is_capable_;
};

void observe(AuditClient& client) {
  const Audit& audit = client.audit();
  if (!client.remember("allowed", audit.options.fills_cache).boolean() ||
      client.remember("pool", pool_of(audit)).integer() == 0) {
    return;
  }
  const Player player(client);
  examine(client);
  client.remember("plan", plan_of(audit, player));
  client.remember("lists-logprobs", logprobs_on_offer(client, 5) > 0);
  const auto revisit = [&](const std::string& name, const std::vector<Part>& parts) {
    std::vector<Query> queries;
    for (const Part& part : parts) {
      queries.push_back(player.query_of(
          part.draw, part,
          opening_of(part.shape, client.random(part.draw), audit.endpoint.dialect())));
      queries.back().name = "re" + part.draw;
    }
    client.ask_together(queries, queries.size());
    return stored_plays(client)("re" + name, parts);
  };
  const Rounds played(client, player, revisit);
}

Judgement judge_changes(const Rounds& rounds, const std::string& state) {
  const Attempt& first = rounds.changed.front();
  Judgement judgement =
      failure_of(first, fmt::format("{} of {} replies went wrong {}, and none of them when it was "
                                    "sent again alone: one shows {}",
                                    rounds.changed.size(), rounds.replies, state,
                                    first.flaw.value_or(Flaw()).detail));
  if (!rounds.is_faulty()) {
    judgement.verdict = Verdict::inconclusive;
    judgement.summary += "; that is too few to fail, so try another --seed";
  } else if (rounds.preemptions > 0 && rounds.garbled == 0 && first.shape.has(copy)) {
    judgement.evidence.cause = "preemption"_cause;
    judgement.evidence.symptom.reset();
  }
  return judgement;
}

Judgement judge(const CheckResults& results) {
  if (!results.at("allowed").boolean()) {
    return {Verdict::skipped,
            "not covered: a full KV cache, with eviction and preemption; give --fill-cache if no "
            "other client needs the server"};
  }
  const int64_t pool = results.at("pool").integer();
  if (pool == 0) {
    return {Verdict::skipped,
            "not covered: the KV cache's size is unknown; give --declare kv_capacity_tokens=N"};
  }
  const Play play = stored_plays(results);
  const Rounds rounds(results, play, [&](const std::string& name, const std::vector<Part>& parts) {
    return play("re" + name, parts);
  });
  const std::string state = fmt::format(
      "with the KV cache full ({})",
      rounds.preemptions ? count_of(static_cast<size_t>(std::max(*rounds.preemptions, 0.0)),
                                    "preemption", "preemptions")
                         : "preemptions are not counted");
  const std::vector<Exchange> all = results.exchanges();
  const std::optional<Judgement> leak =
      judge_leaks(results.exchanges("revisit"), all, "after an eviction",
                  audit_share::full_cache_leaks.level());
  Judgement judgement{Verdict::pass,
                      fmt::format("none of {} replies changed {}", rounds.replies, state)};
  if (rounds.always_garbled) {
    judgement =
        failure_of(*rounds.always_garbled, "a reply shows, alone too, " +
                                               rounds.always_garbled->flaw.value_or(Flaw()).detail);
  } else if (leak && (leak->verdict == Verdict::fail || rounds.changed.empty())) {
    judgement = *leak;
  } else if (!rounds.changed.empty()) {
    judgement = judge_changes(rounds, state);
  } else if (auto weak = judge_easy_task(easy_task_replies(results, shared_easy_task))) {
    judgement = *weak;
  } else if (!(rounds.preemptions > 0) && rounds.evicted == 0) {
    return {
        Verdict::skipped,
        fmt::format(
            "not covered: {} tokens went to a pool of {}, and no preemption or eviction was seen",
            rounds.tokens, pool)};
  }
  judgement.metrics["preemptions"] = rounds.preemptions.value_or(0);
  judgement.metrics["evicted"] = static_cast<double>(rounds.evicted);
  judgement.metrics["changed"] = static_cast<double>(rounds.changed.size());
  judgement.reach =
      fmt::format("A full cache: {} tokens through a pool of {}.{}{}", rounds.tokens, pool,
                  rounds.preemptions > 0 ? "" : " No preemption was seen, so that was not covered.",
                  rounds.evicted > 0 ? "" : " No cached prompt was seen to be evicted.");
  return judgement;
}

Cost cost(const Audit& audit) {
  const int64_t output = audit.options.fills_cache ? usual_requests * 5 / 4 * reply_tokens : 0;
  return {audit.options.fills_cache ? pool_of(audit) * 5 / 4 : 0, output, output * 9 / 10};
}

}  // namespace
}  // namespace traffic

std::vector<AuditCheck> traffic_full_cache() {
  return {{.id = "traffic/full-cache",
           .description = "Replies survive eviction and preemption (--fill-cache)",
           .observe = traffic::observe,
           .judge = traffic::judge,
           .cost = traffic::cost,
           .counts_loops_itself = true}};
}

}  // namespace quantgate
