#include "suites/packs/built_in.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "suites/packs/fitness.hpp"
#include "suites/packs/graders/answer.hpp"
#include "suites/packs/material.hpp"

namespace quantgate {
namespace {

constexpr int64_t thinking_budget = 16384;
constexpr int64_t usual_task_tokens = 400;
constexpr int64_t template_tokens = 64;

struct AgentRun {
  World world;
  ChatRequest request;
  size_t turns = 0;

  std::optional<ChatRequest> follow(const Reply& reply) {
    const auto is_malformed = [](const ToolCall& call) { return arguments_of(call).is_null(); };
    if (reply.tool_calls.empty() || !reply.stopped_by_itself() || ++turns >= world.most_turns ||
        std::ranges::any_of(reply.tool_calls, is_malformed)) {
      return std::nullopt;
    }
    const Json message = assistant_message(reply, turns);
    const Json::Array calls = message.at("tool_calls").items();
    request.history.push_back(message);
    for (size_t i = 0; i < calls.size(); ++i) {
      const ToolCall& call = reply.tool_calls[i];
      request.history.push_back(
          tool_message(calls[i]["id"], world.call(call.name, arguments_of(call))));
    }
    return request;
  }
};

// The server's tokens for each rough one, to two decimals, so that equal tokenizers agree.
double measure_tokens(AuditClient& client, const BuiltInPack& pack, int64_t context) {
  constexpr double if_uncounted = 0.9;
  const std::string sample = prompt_for({.facts = "None."}, pack,
                                        std::min<int64_t>(context / 2, 3000), Random(0, "sizing"));
  const auto count = [&](const char* name, const std::string& prompt) {
    const Query query{name, {.prompt = prompt, .max_tokens = 1}, filler_mark()};
    return static_cast<double>(client.ask(query).reply.prompt_tokens.value_or(0));
  };
  const double bare = count("/pack-control/bare", "None.");
  const double ratio = (count("sizing", sample) - bare) / static_cast<double>(rough_tokens(sample));
  return ratio >= 0.1 && ratio <= 5 ? std::round(100 * ratio) / 100 : if_uncounted;
}

std::optional<std::string> reason_to_skip(AuditClient& client, const BuiltInPack& pack,
                                          size_t count) {
  if (count == 0) {
    return "--scenarios leaves it none; give 10 or more";
  }
  if (pack.needs == BuiltInPack::Needs::sandbox) {
    return sandbox_problem();
  }
  return pack.needs == BuiltInPack::Needs::tools ? tools_problem(client) : std::nullopt;
}

void refuse_too_much_context(const Audit& audit) {
  const int64_t room = audit.count("context_tokens").value_or(INT32_MAX);
  const int64_t most = room - room / 10 - std::min<int64_t>(room / 4, 3000);
  if (audit.options.packs.context > most) {
    throw CheckError(fmt::format(
        "--context {} leaves no room for a task and its answer in the server's {} tokens; give {} "
        "at most",
        audit.options.packs.context, room, most));
  }
}

}  // namespace

Episode episode_of(const Task& task, const std::string& prompt, ChatRequest request) {
  request.history = {Json::Object{{"role", "user"}, {"content", prompt}}};
  request.history.insert(request.history.end(), task.later_messages.begin(),
                         task.later_messages.end());
  request.tools = task.tools;
  Episode episode{task.expected, request};
  if (task.world) {
    const auto run = std::make_shared<AgentRun>(AgentRun{*task.world, request});
    episode.follow = [run](const Reply& reply) { return run->follow(reply); };
    episode.conclude = [run](const Reply&) {
      return Json(Json::Object{{"state", run->world.state}});
    };
  } else if (task.job) {
    episode.concludes_slowly = true;
    episode.conclude = [job = task.job](const Reply& reply) {
      return reply.stopped_by_itself() ? run_in_sandbox(job(answer_of(reply))) : Json();
    };
  }
  return episode;
}

void observe_built_in(AuditClient& client, const BuiltInPack& pack) {
  const Audit& audit = client.audit();
  const PackOptions& options = audit.options.packs;
  const size_t count = pack.share_of(options.scenarios.value_or(usual_scenarios));
  if (const std::optional<std::string> reason = reason_to_skip(client, pack, count)) {
    if (client.has("plan")) {
      throw CheckError(*reason);  // what was graded must not be hidden behind a skip
    }
    client.remember("skipped", *reason);
    return;
  }
  refuse_too_much_context(audit);
  const std::optional<Thinking>& thinking = audit.endpoint.options().thinking;
  PackPlan plan{.source = std::string(built_in_source),
                .revision = std::to_string(pack.revision),
                .repeats = options.repeats,
                .context = options.context,
                .thinking = thinking ? std::optional(thinking->on) : std::nullopt};
  for (size_t i = 0; i < count; ++i) {
    plan.ids.push_back(scenario_id(pack, i));
  }
  if (pack.needs == BuiltInPack::Needs::tools) {
    if (const std::optional<std::string> doubt = doubt_about_history(client)) {
      plan.warnings.push_back(*doubt);
    }
  }
  if (client.remember("plan", to_json(plan))["revision"] != Json(plan.revision)) {
    throw CheckError("the pack has changed since this run began; start one with another --out");
  }

  const int64_t budget = is_thinking(client) ? audit.options.max_tokens.value_or(thinking_budget)
                                             : audit.answer_budget();
  const double ratio = options.context > 0 ? measure_tokens(client, pack, options.context) : 1;
  const auto material = static_cast<int64_t>(static_cast<double>(options.context) / ratio);
  ScenarioDeck deck(pack, client.seed());
  Scenario scenario;
  const auto make = [&](size_t index, size_t repeat) {
    while (scenario.id != plan.ids[index]) {
      scenario = deck.next();
    }
    const Task& task = scenario.task;
    const std::string prompt = prompt_for(task, pack, material, client.random(scenario.id));
    // An agent's prompt grows with each turn.
    const int64_t tokens = template_tokens + options.context * 11 / 10 +
                           rough_tokens(task.facts + task.question + Json(task.tools).dump() +
                                        Json(task.later_messages).dump()) *
                               5 / 4 +
                           100 * std::ssize(task.solution_calls) * (task.world ? 1 : 0);
    Episode episode =
        episode_of(task, prompt,
                   watched({.max_tokens = audit.budget_after(tokens, budget),
                            .seed = client.sampler_seed(result_name(scenario.id, repeat)),
                            .production_sampler = !audit.endpoint.options().sampler.empty()}));
    episode.buried_facts = material > 0 ? task.facts : "";
    episode.likely_turns =
        1 + (task.world ? task.solution_calls.size() + task.world->outages.size() : 0);
    episode.full_budget = budget;
    return episode;
  };
  play_episodes(client, plan, pack_concurrency(audit, options.context + usual_task_tokens + budget),
                make);
}

Cost cost_of(const Audit& audit, const BuiltInPack& pack) {
  const PackOptions& options = audit.options.packs;
  const auto count = static_cast<int64_t>(
      pack.share_of(options.scenarios.value_or(usual_scenarios)) * options.repeats);
  return {count * (options.context + usual_task_tokens), count * pack.output_tokens};
}

}  // namespace quantgate
