#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runners/sandbox/sandbox.hpp"
#include "suites/packs/task_random.hpp"
#include "suites/packs/tools.hpp"

namespace quantgate {

// A problem, made together with its answer.
struct Task {
  std::string facts;     // what it needs, which --context buries
  std::string question;  // this always comes last
  Json expected;         // names its `grader`, and holds all that the grader needs

  // A right reply. For an agent, the calls that reach the goal.
  std::string solution;
  std::vector<ToolCall> solution_calls;

  Json::Array tools;
  Json::Array later_messages;  // turns that have already followed the prompt
  std::optional<World> world;
  std::function<SandboxJob(const std::string& answer)> job;
};

// One kind of problem, at three difficulties.
struct Family {
  std::string name;
  std::function<Task(TaskRandom&)> make;
};

// Each has a file in families/.
std::vector<Family> toolcall_families();
std::vector<Family> instructfollow_families();
std::vector<Family> structoutput_families();
std::vector<Family> dataextract_families();
std::vector<Family> reasonmath_families();
std::vector<Family> bugfind_families();
std::vector<Family> agent_families();
std::vector<Family> cli_families();

// For the `number` grader.
Task number_task(std::string facts, const std::string& question, const Json& value);

// For the `data` grader, in JSON.
Task json_task(std::string facts, const std::string& question, const Json& value);

}  // namespace quantgate
