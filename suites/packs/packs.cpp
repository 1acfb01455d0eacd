#include "suites/packs/packs.hpp"

#include "suites/packs/benchlocal/running.hpp"
#include "suites/packs/built_in.hpp"
#include "suites/packs/fitness.hpp"
#include "suites/packs/score.hpp"

namespace quantgate {
namespace {

SuiteRecipe pack_recipe(const std::string& name, const std::string& description) {
  return {.id = std::string(pack_prefix) + name,
          .description = description,
          .judge = judge_pack,
          .is_wanted = [](const Audit& audit) { return audit.options.packs.wanted; },
          .counts_loops_itself = true,
          .is_pack = true};
}

}  // namespace

std::vector<SuiteRecipe> own_pack_checks(const PackOptions& options) {
  std::vector<SuiteRecipe> recipes;
  for (const benchlocal::PackFile& pack : options.files) {
    recipes.push_back(pack_recipe(pack.name, "A pack in benchlocal's format"));
    recipes.back().observe = [pack](Asker& asker) { benchlocal::observe_pack(asker, pack); };
    recipes.back().cost = [pack](const Audit& audit) { return benchlocal::cost_of(audit, pack); };
  }
  return recipes;
}

std::vector<SuiteRecipe> pack_checks() {
  std::vector<SuiteRecipe> recipes;
  for (const BuiltInPack& pack : built_in_packs()) {
    recipes.push_back(pack_recipe(pack.name, pack.description));
    recipes.back().observe = [&pack](Asker& asker) { observe_built_in(asker, pack); };
    recipes.back().cost = [&pack](const Audit& audit) { return cost_of(audit, pack); };
    recipes.back().revision = pack.revision;
    if (pack.needs == BuiltInPack::Needs::tools) {
      recipes.back().try_routes = [](Asker& asker) {
        asker.obstacle("tool-calls", [&] { return tools_problem(asker).value_or(""); });
      };
    }
  }
  return recipes;
}

Check foreign_pack_check(const std::string& id) {
  return check_of(pack_recipe(id.substr(pack_prefix.size()), ""));
}

}  // namespace quantgate
