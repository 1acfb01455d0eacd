#pragma once

#include <set>
#include <string>
#include <vector>

#include "suites/packs/task.hpp"

// The built-in packs, and the scenarios that a seed draws from them.
namespace quantgate {

inline constexpr size_t usual_scenarios = 150;

struct BuiltInPack {
  enum class Needs { nothing, tools, sandbox };

  std::string name;
  std::string description;
  int64_t revision;  // raise it when a seed draws other scenarios
  size_t usual_count;
  std::vector<Family> families;
  Needs needs = Needs::nothing;
  int64_t output_tokens = 200;  // of a scenario, for the estimate

  // Its part of `total` scenarios. The parts add up to the total.
  size_t share_of(size_t total) const;
};

const std::vector<BuiltInPack>& built_in_packs();

struct Scenario {
  std::string id;  // "discount-easy-7"
  std::string family;
  Tier tier;
  Task task;
};

std::string scenario_id(const BuiltInPack& pack, size_t index);

// Every family comes up before any comes again, and at each tier in turn. No two scenarios are the
// same, and a longer run begins with those of a shorter one.
class ScenarioDeck {
 public:
  ScenarioDeck(const BuiltInPack& pack, uint64_t seed) : pack_(pack), seed_(seed) {}

  // Throws CheckError once a family has nothing new.
  Scenario next();

 private:
  const BuiltInPack& pack_;
  uint64_t seed_;
  std::set<uint64_t> digests_;
};

}  // namespace quantgate
