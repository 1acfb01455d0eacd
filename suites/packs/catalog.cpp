#include "suites/packs/catalog.hpp"

#include <fmt/core.h>

#include "core/errors.hpp"

namespace quantgate {
namespace {

constexpr int most_draws = 200;

const Family& family_at(const BuiltInPack& pack, size_t index) {
  return pack.families[index % pack.families.size()];
}

Tier tier_at(const BuiltInPack& pack, size_t index) {
  return static_cast<Tier>((index % pack.families.size() + index / pack.families.size()) % 3);
}

}  // namespace

const std::vector<BuiltInPack>& built_in_packs() {
  using Needs = BuiltInPack::Needs;
  static const std::vector<BuiltInPack> packs = {
      {"toolcall", "The right tools, with exact arguments", 2, 15, toolcall_families(),
       Needs::tools},
      {"instructfollow", "Text that keeps to every rule", 1, 15, instructfollow_families()},
      {"structoutput", "Exact data in JSON, CSV, YAML, TOML and XML", 1, 15,
       structoutput_families()},
      {"dataextract", "Fields read from documents", 1, 15, dataextract_families()},
      {"reasonmath", "Problems with one number as the answer", 1, 15, reasonmath_families(),
       Needs::nothing, 500},
      {"bugfind", "Python fixes, run on hidden inputs", 1, 15, bugfind_families(), Needs::sandbox},
      {"agent", "Many turns with simulated tools", 2, 20, agent_families(), Needs::tools, 600},
      {"cli", "Shell tasks, graded on the outcome", 2, 40, cli_families(), Needs::sandbox, 100},
  };
  return packs;
}

size_t BuiltInPack::share_of(size_t total) const {
  size_t before = 0;
  for (const BuiltInPack& other : built_in_packs()) {
    if (other.name == name) {
      break;
    }
    before += other.usual_count;
  }
  return (before + usual_count) * total / usual_scenarios - before * total / usual_scenarios;
}

std::string scenario_id(const BuiltInPack& pack, size_t index) {
  return fmt::format("{}-{}-{}", family_at(pack, index).name, name_of(tier_at(pack, index)),
                     index + 1);
}

Scenario ScenarioDeck::next() {
  const size_t index = digests_.size();
  const std::string id = scenario_id(pack_, index);
  const Family& family = family_at(pack_, index);
  TaskRandom rng(Random(seed_, pack_.name + "/" + id), tier_at(pack_, index));
  for (int draw = 0; draw < most_draws; ++draw) {
    Task task = family.make(rng);
    if (digests_.insert(Random(0, task.facts + task.question).next()).second) {
      return {id, family.name, tier_at(pack_, index), std::move(task)};
    }
  }
  throw CheckError(fmt::format("{} has no new scenario for {}; lower --scenarios", pack_.name, id));
}

}  // namespace quantgate
