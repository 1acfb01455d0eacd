#pragma once

#include <map>
#include <string>
#include <vector>

#include "suites/packs/catalog.hpp"
#include "suites/packs/grade.hpp"
#include "tests/support/fake_model.hpp"
#include "tests/support/process.hpp"

// A model that knows the answers of the built-in packs, and packs of the user's own.
namespace quantgate::test {

std::vector<Scenario> first_scenarios(const BuiltInPack& pack, size_t count, uint64_t seed = 1);

// The next reply of one who knows the task's solution. An agent makes a call a turn, and makes it
// again after an outage.
Reply solving(const Task& task, const Json::Array& messages);

// Plays a task with no server, in the real sandbox or simulation, and grades it.
Grade play(const Task& task, const std::function<Reply(const Json::Array& messages)>& model);

class Solver {
 public:
  explicit Solver(size_t scenarios = usual_scenarios);

  // Null for a request that is no scenario. It finds a buried task too.
  const Scenario* scenario_of(const Question& question) const;

  void operator()(const Question& question, Answer& answer) const;

 private:
  std::map<std::string, Scenario> by_prompt_;
};

// A line of a pack, whose user says `id` and whose grader wants `phrase`.
std::string phrase_scenario(const std::string& id, const std::string& phrase);

std::string write_lines(const std::string& path, const std::vector<std::string>& lines);

}  // namespace quantgate::test
