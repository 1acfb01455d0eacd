#include "tests/support/solver.hpp"

#include <algorithm>

#include "core/files.hpp"
#include "suites/packs/built_in.hpp"
#include "suites/packs/material.hpp"

namespace quantgate::test {
namespace {

std::string unburied(const std::string& prompt) {
  constexpr std::string_view lead = "Use document ";
  constexpr std::string_view others = "all the others. ";
  const size_t order = prompt.rfind(lead);
  if (order == std::string::npos) {
    return prompt;
  }
  const std::string opening = "<document id=\"" + prompt.substr(order + lead.size(), 9) + "\">\n";
  const size_t start = prompt.find(opening) + opening.size();
  return prompt.substr(start, prompt.find("\n</document>", start) - start) + "\n\n" +
         prompt.substr(prompt.find(others, order) + others.size());
}

std::string plain_prompt(const Task& task) {
  return prompt_for(task, built_in_packs()[0], 0, Random(0, ""));
}

}  // namespace

std::vector<Scenario> first_scenarios(const BuiltInPack& pack, size_t count, uint64_t seed) {
  ScenarioDeck deck(pack, seed);
  std::vector<Scenario> all(count);
  std::ranges::generate(all, [&] { return deck.next(); });
  return all;
}

Reply solving(const Task& task, const Json::Array& messages) {
  std::vector<ToolCall> calls = task.solution_calls;
  if (task.world) {
    const size_t done = std::ranges::count_if(messages, [](const Json& message) {
      return message["role"] == Json("tool") &&
             message["content"].text().find("503: ") == std::string::npos;
    });
    calls = done < calls.size() ? std::vector{calls[done]} : std::vector<ToolCall>();
  }
  return {.content = calls.empty() ? task.solution : "",
          .tool_calls = calls,
          .finish_reason = calls.empty() ? "stop" : "tool_calls"};
}

Grade play(const Task& task, const std::function<Reply(const Json::Array& messages)>& model) {
  const Episode episode = episode_of(task, plain_prompt(task), {});
  Exchange exchange{.expected = episode.expected};
  for (std::optional<ChatRequest> request = episode.opening; request;
       request = episode.follow ? episode.follow(exchange.reply) : std::nullopt) {
    exchange.request = Json::Object{{"messages", request->history}, {"tools", request->tools}};
    exchange.reply = model(request->history);
  }
  exchange.outcome = episode.conclude ? episode.conclude(exchange.reply) : Json();
  return grade(exchange);
}

Solver::Solver(size_t scenarios) {
  for (const BuiltInPack& pack : built_in_packs()) {
    for (const Scenario& scenario : first_scenarios(pack, pack.share_of(scenarios))) {
      by_prompt_.emplace(plain_prompt(scenario.task), scenario);
    }
  }
}

const Scenario* Solver::scenario_of(const Question& question) const {
  const auto found = by_prompt_.find(unburied(question.prompt));
  return found == by_prompt_.end() ? nullptr : &found->second;
}

void Solver::operator()(const Question& question, Answer& answer) const {
  if (const Scenario* scenario = scenario_of(question)) {
    const Reply reply = solving(scenario->task, question.body.at("messages").items());
    answer.content = reply.content;
    answer.tool_calls = reply.tool_calls;
    answer.finish_reason = reply.finish_reason;
  }
}

std::string phrase_scenario(const std::string& id, const std::string& phrase) {
  return fill(
      R"({"id": %1, "messages": [{"role": "user", "content": %1}], "verifier": )"
      R"({"type": "instruct_follow", "asserts": [{"kind": "required_phrase", "value": %2}]}})",
      {Json(id).dump(), Json(phrase).dump()});
}

std::string write_lines(const std::string& path, const std::vector<std::string>& lines) {
  write_file_atomically(path, as_lines(lines));
  return path;
}

}  // namespace quantgate::test
