#include "suites/all_checks.hpp"

#include <algorithm>

#include "core/findings.hpp"
#include "suites/common/ending_counts.hpp"
#include "suites/common/coverage.hpp"
#include "suites/common/fork.hpp"
#include "suites/common/further_faults.hpp"
#include "suites/common/liveness.hpp"
#include "suites/packs/packs.hpp"

namespace quantgate {
namespace {

constexpr int64_t shared_judge_changes = 3;

// The user's own packs take the place of ours.
std::vector<SuiteRecipe> all_recipes(const PackOptions& packs) {
  std::vector<SuiteRecipe> all;
#define QUANTGATE_ADDRESS(name) name,
  for (auto* family : {QUANTGATE_AUDIT_CHECKS(QUANTGATE_ADDRESS)}) {
    const bool is_replaced = family == pack_checks && !packs.files.empty();
    std::ranges::move(is_replaced ? own_pack_checks(packs) : family(), std::back_inserter(all));
  }
#undef QUANTGATE_ADDRESS
  return all;
}

Judgement judge(const SuiteRecipe& recipe, const Seen& seen) {
  if (auto death = judge_liveness(seen)) {
    return *death;
  }
  std::vector<Exchange> watched;
  if (!recipe.counts_loops_itself) {
    watched = seen.exchanges();
  }
  if (recipe.shared_replies != nullptr) {
    std::ranges::move(seen.exchanges(recipe.shared_replies), std::back_inserter(watched));
  }
  const Census census(watched);
  std::optional<Judgement> breakdowns = census.fault(watch_limit(seen));
  const std::optional<Judgement> bad_logprobs = judge_logprobs(watched);
  if (breakdowns && bad_logprobs) {
    add_finding(*breakdowns, *bad_logprobs);
  }
  if (breakdowns || bad_logprobs) {
    return breakdowns ? *breakdowns : *bad_logprobs;
  }
  Judgement judgement = recipe.judge(seen);
  census.hold(judgement, watch_limit(seen), "try another --seed");
  hold_to_concurrency(judgement, seen);
  return judgement;
}

void observe(const SuiteRecipe& recipe, Audit& audit, Recorder& recorder) {
  Asker asker(audit, recorder, recipe.id);
  if (audit.options.max_loop_rate) {
    asker.remember("/max-loop-rate", *audit.options.max_loop_rate);
  }
  if (audit.options.concurrency) {
    asker.remember("/concurrency", *audit.options.concurrency);
  }
  try {
    observe_liveness(asker, recipe.observe);
  } catch (const CheckError&) {
    audit.forecast.finish(recipe.id);
    throw;
  }
  audit.forecast.finish(recipe.id);
}

}  // namespace

Check check_of(const SuiteRecipe& recipe) {
  return {.id = recipe.id,
          .description = recipe.description,
          .revision = recipe.revision,
          .judge_revision = recipe.judge_revision + shared_judge_changes,
          .judge =
              [recipe](const Observations& all) {
                const Seen seen(all, recipe.id);
                return with_further_faults(judge(recipe, seen), recipe, seen);
              },
          .keeps_partial_evidence = recipe.is_pack};
}

std::vector<Suite> all_suites(const PackOptions& packs) {
  std::vector<Suite> suites;
  for (const SuiteRecipe& recipe : all_recipes(packs)) {
    suites.push_back({check_of(recipe), [recipe](Audit& audit, Recorder& recorder) {
                        observe(recipe, audit, recorder);
                      }});
  }
  return suites;
}

std::vector<std::string> usual_suites(const Audit& audit) {
  const AuditOptions& options = audit.options;
  std::vector<std::string> ids;
  for (const SuiteRecipe& recipe : all_recipes(options.packs)) {
    if (recipe.is_wanted != nullptr
            ? recipe.is_wanted(audit)
            : options.runs_the_profile() && recipe.from_profile <= options.profile) {
      ids.push_back(recipe.id);
    }
  }
  return ids;
}

Cost cost_of_suite(const Audit& audit, size_t index) {
  const SuiteRecipe recipe = all_recipes(audit.options.packs).at(index);
  return recipe.cost ? recipe.cost(audit) : Cost();
}

void expect_suites(Audit& audit, const std::vector<size_t>& indices) {
  const std::vector<SuiteRecipe> recipes = all_recipes(audit.options.packs);
  for (const size_t index : indices) {
    audit.forecast.expect(recipes.at(index).id, cost_of_suite(audit, index));
    if (recipes.at(index).try_routes) {
      audit.route_trials.push_back(recipes.at(index).try_routes);
    }
  }
}

}  // namespace quantgate
