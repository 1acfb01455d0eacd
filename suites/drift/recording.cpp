#include "suites/drift/recording.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/environment.hpp"
#include "suites/drift/prompts.hpp"
#include "suites/drift/reference_answers.hpp"
#include "suites/drift/route.hpp"
#include "suites/drift/teacher_forcer.hpp"
#include "suites/packs/material.hpp"

namespace quantgate::drift {
namespace {

constexpr int64_t lowest_rung = 512;
constexpr Cost short_set = {320, 280};
constexpr int64_t long_set_output_tokens = 120;

std::vector<int64_t> long_rungs(const Audit& audit) {
  const int64_t wanted =
      audit.options.drift_tokens.value_or(audit.by_profile<int64_t>(2048, 8192, INT32_MAX));
  const bool is_told = audit.count("context_tokens") || !audit.options.drift_tokens;
  const int64_t top = is_told ? std::min(wanted, audit.longest_prompt() * 9 / 10 - 160) : wanted;
  std::vector<int64_t> rungs;
  for (int64_t rung = lowest_rung; 2 * rung <= top; rung *= 4) {
    rungs.push_back(rung);
  }
  if (2 * top >= lowest_rung) {
    rungs.push_back(top);
  }
  return rungs;
}

struct SetPlan {
  size_t round;
  int64_t rung = 0;
  bool loaded = false;
};

// Short prompts are cheap, and narrow the interval as much, so half of the rounds have no others.
std::vector<SetPlan> plan_sets(const Audit& audit) {
  std::vector<SetPlan> sets;
  for (size_t round = 1; round <= audit.options.drift_rounds; ++round) {
    sets.insert(sets.end(), {{round}, {round}, {round, 0, true}});
    for (const int64_t rung : (round - 1) % 4 >= 2 ? std::vector<int64_t>() : long_rungs(audit)) {
      sets.push_back({round, rung});
    }
  }
  return sets;
}

// The server's tokens for each rough one.
double measure_tokens(AuditClient& client, Route route, int64_t top_rung) {
  const int64_t material = route == Route::ids ? 4000 : std::min<int64_t>(top_rung / 2, 2000);
  const std::string sample = make_set(material, client.random("sizing")).front().prompt;
  const int64_t counted =
      route == Route::ids
          ? std::ssize(client.audit().endpoint.tokenize("", sample))
          : client.ask({"sizing", {.prompt = sample, .max_tokens = 1}, filler_mark()})
                .reply.prompt_tokens.value_or(0);
  const double ratio = static_cast<double>(counted) / static_cast<double>(rough_tokens(sample));
  return ratio >= 0.1 && ratio <= 5 ? ratio : 1;
}

void tokenize(Passage& passage, Endpoint& endpoint) {
  // With no template, any model copies: one that would begin by reasoning too.
  passage.prompt_ids = passage.kind == "copy" && passage.rung == 0
                           ? endpoint.tokenize("", passage.prompt + "\n\n" + passage.lead)
                           : endpoint.tokenize(passage.prompt, passage.lead);
  if (passage.prompt_ids.empty()) {
    throw CheckError("the server's /tokenize route stopped answering; read its log");
  }
}

// It reaches its rung. Where tokens cannot be counted first, a margin has to see to that.
std::vector<Passage> sized_set(AuditClient& client, Route route, int64_t rung, double ratio,
                               Random random) {
  const auto wanted = static_cast<double>(rung);
  double material = (route == Route::ids ? 1.03 : 1.1) * wanted / ratio;
  for (int attempt = 0;; ++attempt) {
    std::vector<Passage> set = make_set(static_cast<int64_t>(material), random);
    double longest = route == Route::ids ? 1 : wanted;
    for (Passage& passage : set) {
      passage.rung = rung;
      if (route == Route::ids) {
        tokenize(passage, client.audit().endpoint);
        longest = std::max(longest, static_cast<double>(passage.prompt_ids.size()));
      }
    }
    if (rung == 0 || attempt == 3 || (longest >= wanted && longest <= 1.15 * wanted + 100)) {
      return set;
    }
    material *= 1.03 * wanted / longest;
  }
}

bool fits(const Passage& passage, const Audit& audit) {
  const int64_t context = audit.count("context_tokens").value_or(INT32_MAX);
  // One that was not counted may well overshoot its rung.
  const int64_t prompt = passage.prompt_tokens > 0 ? passage.prompt_tokens : passage.rung * 5 / 4;
  return prompt + std::ssize(passage.answer.steps) + 2 <=
         std::min(context, audit.count("longest_prompt").value_or(INT32_MAX));
}

void refuse_another_tokenizer(AuditClient& client, const ReferenceAnswers& reference_answers) {
  if (reference_answers.route != Route::ids) {
    return;  // the replay compares the counts of tokens
  }
  const std::vector<int64_t> ids = client.audit().endpoint.tokenize("", tokenizer_sample);
  if (!ids.empty() && ids != reference_answers.sample_ids) {
    throw CheckError(
        "this server's tokenizer is not the baseline's, so the baseline's tokens mean nothing to "
        "it; record a baseline of the same model, or leave drift out with --only");
  }
}

Json replay_set(const TeacherForcer& forcer, std::vector<Passage> set, const Audit& audit) {
  std::erase_if(set, [&](const Passage& passage) { return !fits(passage, audit); });
  const std::vector<ReplayedAnswer> replayed_answers = forcer.replay(set);
  return stored_replay(set, replayed_answers, forcer.reread(set));
}

}  // namespace

void record_reference_answers(AuditClient& client) {
  Audit& audit = client.audit();
  const auto [route, why_none] = choose_route(client);
  if (!route) {
    client.remember("skipped", why_none);
    return;
  }
  const TeacherForcer forcer(client, *route);
  const ReferenceAnswers plan{.id = fmt::format("{}-{}", utc_now(), audit.endpoint.phrasing().salt),
                              .route = *route,
                              .rounds = audit.options.drift_rounds,
                              .target = audit.settings,
                              .sample_ids = route == Route::ids
                                                ? audit.endpoint.tokenize("", tokenizer_sample)
                                                : std::vector<int64_t>()};
  client.remember("/" + plan_key(), plan_of(plan));
  const std::vector<int64_t> rungs = long_rungs(audit);
  const double ratio = rungs.empty() ? 1 : measure_tokens(client, *route, rungs.back());
  const std::vector<SetPlan> sets = plan_sets(audit);
  for (size_t number = 0; number < sets.size(); ++number) {
    const std::string name = "/" + set_key(answers_prefix, number);
    if (client.has(name)) {
      continue;
    }
    std::vector<Passage> set =
        sized_set(client, *route, sets[number].rung, ratio, client.random(name));
    for (size_t i = 0; i < set.size(); ++i) {
      set[i].name = fmt::format("{}.{}", number, i);
      set[i].round = sets[number].round;
      set[i].loaded = sets[number].loaded;
    }
    forcer.answer(set);
    client.remember(name, stored_set(set, forcer.reread(set)));
    client.show_progress(number + 1, sets.size());
  }
}

void replay_reference_answers(AuditClient& client, const std::function<bool()>& is_settled) {
  const ReferenceAnswers reference_answers = read_reference_answers(client.observations());
  if (const std::string obstacle = obstacle_on(reference_answers.route, client);
      !obstacle.empty()) {
    throw CheckError(
        fmt::format("this server cannot be teacher-forced on the baseline's answers, as {}; record "
                    "the baseline on "
                    "this engine and version, or leave drift out with --only",
                    obstacle));
  }
  refuse_another_tokenizer(client, reference_answers);
  TeacherForcer forcer(client, reference_answers.route);
  for (size_t number = 0; number < reference_answers.sets.size(); ++number) {
    const std::string name = "/" + set_key(replay_prefix, number);
    if (!client.has(name)) {
      if (number > 0 &&
          reference_answers.sets[number].at(0).round >
              reference_answers.sets[number - 1].at(0).round &&
          is_settled()) {
        return;
      }
      forcer.on_progress = [&](double share) {
        client.show_progress(100 * number + static_cast<size_t>(80 * share),
                             100 * reference_answers.sets.size());
      };
      client.remember(name, replay_set(forcer, reference_answers.sets[number], client.audit()));
      client.show_progress(number + 1, reference_answers.sets.size());
    }
  }
}

Cost cost_of_recording(const Audit& audit) {
  Cost cost;
  for (const SetPlan& plan : plan_sets(audit)) {
    cost.prompt_tokens += 2 * (plan.rung + short_set.prompt_tokens);
    cost.output_tokens += plan.rung == 0 ? short_set.output_tokens : long_set_output_tokens;
  }
  return cost;
}

Cost cost_of_replaying(const Audit& audit) {
  const Cost straight = cost_of_recording(audit);
  return {straight.prompt_tokens, straight.output_tokens * 3 / 2};  // forks waste the rest
}

}  // namespace quantgate::drift
