#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/check.hpp"
#include "suites/common/audit_client.hpp"

namespace quantgate {

// One check of `quantgate audit`, as its own file states it. suites.cpp adds what all share.
struct SuiteRecipe {
  std::string id;
  std::string description;
  std::function<void(Asker&)> observe;
  std::function<Judgement(const Seen&)> judge;
  std::function<Cost(const Audit&)> cost;

  // Optional. Tries the routes that `observe` will rely on, in the run's first seconds.
  std::function<void(Asker&)> try_routes;

  Profile from_profile = Profile::quick;
  bool (*is_wanted)(const Audit&) = nullptr;  // for one that needs a flag or a GPU
  bool counts_loops_itself = false;
  int64_t revision = 1;  // its judge still reads the first
  bool is_pack = false;
  const char* shared_replies = nullptr;  // the name of those that it reads beside its own
};

// Its judging half, with what all checks share.
Check check_of(const SuiteRecipe& recipe);

std::vector<SuiteRecipe> termination_suites();
std::vector<SuiteRecipe> determinism_suites();
std::vector<SuiteRecipe> drift_suites();
std::vector<SuiteRecipe> twin_suites();
std::vector<SuiteRecipe> needle_suites();
std::vector<SuiteRecipe> truncation_suites();
std::vector<SuiteRecipe> copy_suites();
std::vector<SuiteRecipe> isolation_suites();
std::vector<SuiteRecipe> short_prompt_suites();
std::vector<SuiteRecipe> edge_suites();
std::vector<SuiteRecipe> loop_suites();
std::vector<SuiteRecipe> long_answer_suites();
std::vector<SuiteRecipe> replay_suites();
std::vector<SuiteRecipe> speculation_suites();
std::vector<SuiteRecipe> speed_suites();
std::vector<SuiteRecipe> soak_suites();
std::vector<SuiteRecipe> gpu_suites();
std::vector<SuiteRecipe> preemption_suites();

}  // namespace quantgate
