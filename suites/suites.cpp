#include "suites/suites.hpp"

#include "suites/census.hpp"
#include "suites/liveness.hpp"
#include "suites/suite.hpp"

namespace quantgate {
namespace {

constexpr int64_t judge_revision = 2;

const std::vector<SuiteRecipe>& all_recipes() {
  static const std::vector<SuiteRecipe> recipes = [] {
    std::vector<SuiteRecipe> all;
    for (const auto family :
         {termination_suites, determinism_suites, twin_suites, needle_suites, truncation_suites,
          copy_suites, isolation_suites, short_prompt_suites, edge_suites, loop_suites,
          long_answer_suites, replay_suites, speculation_suites, speed_suites, soak_suites,
          gpu_suites, preemption_suites}) {
      const std::vector<SuiteRecipe> more = family();
      all.insert(all.end(), more.begin(), more.end());
    }
    return all;
  }();
  return recipes;
}

Judgement judge(const SuiteRecipe& recipe, const Seen& seen) {
  std::optional<Judgement> fault = judge_liveness(seen);
  if (!fault && !recipe.counts_loops_itself) {
    fault = Census(seen.exchanges()).fault(is_cycle, loop_limit(seen));
  }
  return fault ? *fault : recipe.judge(seen);
}

void observe(const SuiteRecipe& recipe, Audit& audit, Recorder& recorder) {
  Asker asker(audit, recorder, recipe.id);
  if (audit.options.max_loop_rate) {
    asker.remember("/max-loop-rate", *audit.options.max_loop_rate);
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

std::vector<Suite> all_suites() {
  std::vector<Suite> suites;
  for (const SuiteRecipe& recipe : all_recipes()) {
    suites.push_back(
        {{.id = recipe.id,
          .description = recipe.description,
          .revision = recipe.revision,
          .judge_revision = judge_revision,
          .judge =
              [&recipe](const Observations& all) { return judge(recipe, Seen(all, recipe.id)); },
          .oldest_revision = 1},
         [&recipe](Audit& audit, Recorder& recorder) { observe(recipe, audit, recorder); }});
  }
  return suites;
}

std::vector<std::string> usual_suites(const Audit& audit) {
  const bool replays = audit.options.captured.is_object();
  std::vector<std::string> ids;
  for (const SuiteRecipe& recipe : all_recipes()) {
    if (recipe.is_wanted != nullptr ? recipe.is_wanted(audit)
                                    : !replays && recipe.from_profile <= audit.options.profile) {
      ids.push_back(recipe.id);
    }
  }
  return ids;
}

void expect_suite(Audit& audit, size_t index) {
  const SuiteRecipe& recipe = all_recipes().at(index);
  audit.forecast.expect(recipe.id, recipe.cost ? recipe.cost(audit) : Cost());
}

}  // namespace quantgate
