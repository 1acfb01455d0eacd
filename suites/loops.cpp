// How often does the model break down on tasks that provoke it, or on the user's own request?

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "core/errors.hpp"
#include "suites/census.hpp"
#include "suites/provocations.hpp"
#include "suites/suite.hpp"

namespace quantgate {
namespace {

// One kind of task that always breaks is a fifth of the runs, which a short audit cannot show to be
// over the limit. This many out of as many shows that it is over half, at p < 0.01.
constexpr size_t runs_to_convict_a_kind = 7;

// `advice` says how to get more replies.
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

struct Runs {
  Census all;
  std::map<std::string_view, Census> by_kind;
  int64_t budget = 0;
};

Runs runs_of(const Seen& seen) {
  Runs runs;
  for (const auto& [run, exchange] : run_endings(seen, provoked_runs)) {
    // Runs that were added for one kind alone would bias the overall rate.
    if (run <
        static_cast<size_t>(seen.at(seen.has("more") ? "more" : "plan").at("runs").integer())) {
      runs.all.add(exchange);
    }
    runs.by_kind[kind_of_run(run)].add(exchange);
    runs.budget = exchange.request["max_tokens"].if_integer().value_or(0);
  }
  return runs;
}

std::vector<size_t> first_runs(size_t count) {
  std::vector<size_t> runs(count);
  std::iota(runs.begin(), runs.end(), 0);
  return runs;
}

void observe_provoked(Asker& asker) {
  const int64_t budget = first_budget(asker.audit());
  const size_t planned = planned_runs(asker.audit());
  asker.remember("plan", Json::Object{{"runs", planned}});
  play_runs(asker, provoked_runs, first_runs(planned), budget);
  const auto verdict = [&] {
    return judge_rate(runs_of(asker).all, is_breakdown, loop_limit(asker), "").verdict;
  };
  if (asker.has("more") || verdict() == Verdict::inconclusive) {
    asker.remember("more", Json::Object{{"runs", planned + 15}});
    play_runs(asker, provoked_runs, first_runs(planned + 15), budget);
  }
  for (size_t run = 0; run < runs_to_convict_a_kind * provocation_kinds.size(); ++run) {
    const Census kind = runs_of(asker).by_kind[kind_of_run(run)];
    if (kind.count(is_breakdown) == kind.replies() && verdict() != Verdict::fail) {
      play_runs(asker, provoked_runs, {run}, budget);
    }
  }
}

Judgement judge_provoked(const Seen& seen) {
  const Runs runs = runs_of(seen);
  const double limit = loop_limit(seen);
  Judgement judgement = judge_rate(runs.all, is_breakdown, limit, "try a longer --profile");
  for (const auto& [kind, census] : runs.by_kind) {
    if (auto fault = census.fault(is_breakdown, std::max(limit, 0.5));
        fault && judgement.verdict != Verdict::fail) {
      fault->summary = fmt::format("on the {} task, {}", kind, fault->summary);
      return *fault;
    }
  }
  judgement.reach = fmt::format(
      "Loops: the first {} output tokens of {} kinds of task, with the production sampler.{}",
      runs.budget, runs.by_kind.size(),
      runs.by_kind.contains("tool-error") ? ""
                                          : " The server refuses tools, so they were not tested.");
  return judgement;
}

// To the client that set the budget, a reply that spends it on reasoning is a failure too.
bool fails_the_client(Ending ending) {
  return ending >= Ending::budget_spent;
}

int64_t budget_in(const Json& request) {
  constexpr int64_t unlimited = 131072;  // not sent: it only bounds what is read
  const std::optional<int64_t> older = request["max_tokens"].if_integer();
  const int64_t budget = request["max_completion_tokens"].if_integer().value_or(older.value_or(0));
  return budget > 0 ? std::min<int64_t>(budget, 1'000'000) : unlimited;
}

void observe_replay(Asker& asker) {
  const Audit& audit = asker.audit();
  const Json& captured = audit.options.captured;
  if (!asker.remember("plan", Json::Object{{"given", captured.is_object()}})
           .at("given")
           .boolean()) {
    return;
  }
  std::vector<Query> queries;
  for (size_t i = 0; i < audit.options.repeat; ++i) {
    const std::string name = std::to_string(i);
    queries.push_back({name,
                       {.max_tokens = budget_in(captured),
                        .seed = asker.sampler_seed(name),
                        .captured = captured}});
  }
  const auto tokens = static_cast<int64_t>(captured.dump().size() / 3) + budget_in(captured);
  asker.ask_all(queries, audit.fitting_together(audit.load(), tokens));
}

Judgement judge_replay(const Seen& seen) {
  if (!seen.at("plan").at("given").boolean()) {
    return {Verdict::skipped, "there is nothing to replay; give --request FILE"};
  }
  Judgement judgement =
      judge_rate(Census(seen.exchanges()), fails_the_client, loop_limit(seen), "raise --repeat");
  judgement.reach = "Replay: this one request. Whether its answers are right was not judged.";
  return judgement;
}

}  // namespace

std::vector<SuiteRecipe> loop_suites() {
  return {{.id = "loops/provoked",
           .description = "Tasks that provoke loops do so no more than now and then",
           .observe = observe_provoked,
           .judge = judge_provoked,
           .cost =
               [](const Audit& audit) {
                 const auto runs = static_cast<int64_t>(planned_runs(audit));
                 return Cost{200 * runs, runs * std::min<int64_t>(first_budget(audit), 2000)};
               },
           .counts_loops_itself = true}};
}

std::vector<SuiteRecipe> replay_suites() {
  return {{.id = "replay/request",
           .description = "Your own request, over many seeds (--request)",
           .observe = observe_replay,
           .judge = judge_replay,
           .cost =
               [](const Audit& audit) {
                 const Json& captured = audit.options.captured;
                 const auto times =
                     static_cast<int64_t>(captured.is_object() ? audit.options.repeat : 0);
                 return Cost{times * static_cast<int64_t>(captured.dump().size() / 4),
                             times * std::min<int64_t>(budget_in(captured), 1000)};
               },
           .is_wanted = [](const Audit& audit) { return audit.options.captured.is_object(); },
           .counts_loops_itself = true}};
}

}  // namespace quantgate
