// Times making 1,500 scenarios and grading the right answer to each, outside the sandbox: there the
// outcome is taken to be the expected one.

#include <fmt/core.h>

#include <chrono>
#include <cstdio>
#include <utility>

#include "suites/packs/built_in.hpp"
#include "suites/packs/grade.hpp"
#include "suites/packs/material.hpp"

namespace quantgate {
namespace {

Json expected_outcome(const Json& expected) {
  Json::Array results;
  for (const Json& call : expected["calls"].items_or_none()) {
    results.push_back(call["returns"]);
  }
  const Json written = Json::Object{{"results.json", to_json(SandboxFile{Json(results).dump()})}};
  return Json::Object{{"exit_code", 0},
                      {"stdout", expected["stdout"]},
                      {"stderr", ""},
                      {"changes", results.empty() ? expected["changes"] : written}};
}

bool passes(const Scenario& scenario, const BuiltInPack& pack) {
  const Task& task = scenario.task;
  const Episode episode = episode_of(task, prompt_for(task, pack, 0, Random(1, scenario.id)), {});
  Exchange exchange{
      .request = Json::Object{{"messages", episode.opening->history}, {"tools", task.tools}},
      .expected = task.expected,
      .reply = {
          .content = task.solution, .tool_calls = task.solution_calls, .finish_reason = "stop"}};
  if (task.world) {
    World world = *task.world;
    for (const ToolCall& call : std::exchange(exchange.reply.tool_calls, {})) {
      while (world.call(call.name, arguments_of(call))["error"].text_or("").starts_with("503")) {
      }
    }
    exchange.outcome = Json::Object{{"state", world.state}};
  } else if (task.job) {
    exchange.outcome = expected_outcome(task.expected);
  }
  return grade(exchange).passed();
}

void measure() {
  const auto start = std::chrono::steady_clock::now();
  size_t passed = 0;
  for (const BuiltInPack& pack : built_in_packs()) {
    ScenarioDeck deck(pack, 1);
    for (size_t i = 0; i < pack.share_of(1500); ++i) {
      passed += passes(deck.next(), pack) ? 1 : 0;
    }
  }
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  fmt::print("{}\n", Json(Json::Object{{"passed", passed}, {"seconds", taken.count()}}).dump());
}

}  // namespace
}  // namespace quantgate

int main() try { quantgate::measure(); } catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
