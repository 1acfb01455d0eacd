// How often does the model break down on tasks that provoke it?

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "suites/census.hpp"
#include "suites/provocations.hpp"
#include "suites/suite.hpp"

namespace quantgate {
namespace {

// One kind of task that always breaks is a fifth of the runs, which a short audit cannot show to be
// over the limit. This many out of as many shows that it is over half, at p < 0.01.
constexpr size_t runs_to_convict_a_kind = 7;

// A reply that is cut short of this had no room to begin a loop and to repeat it.
constexpr int64_t least_room_to_loop = 256;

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
    runs.budget = exchange.budget();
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
  const size_t cut = runs.all.count(Ending::cut_short) + runs.all.count(Ending::budget_spent);
  if (judgement.verdict == Verdict::pass && runs.budget < least_room_to_loop &&
      2 * cut > runs.all.replies()) {
    return {Verdict::skipped,
            fmt::format("not tested: {} of {} replies were cut short at {} tokens, before a loop "
                        "could show; it takes a --max-tokens of {}, and a context with room for it",
                        cut, runs.all.replies(), runs.budget, least_room_to_loop)};
  }
  judgement.reach = fmt::format(
      "Loops: the first {} output tokens of {} kinds of task, with the production sampler.{}",
      runs.budget, runs.by_kind.size(),
      runs.by_kind.contains("tool-error") ? ""
                                          : " The server refuses tools, so they were not tested.");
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
           .try_routes = try_provoking,
           .counts_loops_itself = true}};
}

}  // namespace quantgate
