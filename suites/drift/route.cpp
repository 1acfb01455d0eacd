#include "suites/drift/route.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "suites/common/route_trials.hpp"

namespace quantgate::drift {
namespace {

constexpr const char* trial_prompt = "Name a fruit.";

// A baseline has to store the ids that it wrote. A candidate need only read them.
bool names_its_ids(AuditClient& client) {
  const ChatRequest request{.max_tokens = 1,
                            .top_logprobs = 1,
                            .streamed = false,
                            .raw = true,
                            .prompt_ids = client.audit().endpoint.tokenize("", trial_prompt)};
  const auto trial = [&]() -> std::string {
    const Reply reply = client.try_out(request);
    return !reply.tokens.empty() && reply.tokens.front().id
               ? ""
               : "the server does not name the ids of its tokens, so drift goes by their text";
  };
  return !request.prompt_ids.empty() && client.obstacle("naming-ids", trial).empty();
}

}  // namespace

std::string obstacle_on(Route route, AuditClient& client) {
  if (route == Route::chat) {
    return continuation_obstacle(client);
  }
  if (std::string obstacle = raw_prompt_obstacle(client); !obstacle.empty()) {
    return obstacle;
  }
  // There the logprobs are a map, in which the less likely of the two takes the other's place.
  return drops_leading_spaces(client)
             ? R"(the logprobs of a plain completion have one name for " the" and "the")"
             : "";
}

LogprobOffer logprobs_on(Route route, AuditClient& client) {
  LogprobOffer offer;
  // OpenAI's completions stop at 5.
  for (const int wanted : {20, 5}) {
    offer.refusal =
        client.obstacle(fmt::format("top-{}-logprobs-by-{}", wanted, name_of(route)), [&] {
          client.try_out({.prompt = trial_prompt,
                          .max_tokens = 1,
                          .top_logprobs = wanted,
                          .streamed = false,
                          .raw = route != Route::chat});
          return "";
        });
    if (offer.refusal.empty()) {
      return {wanted};
    }
  }
  return offer;
}

RouteChoice choose_route(AuditClient& client) {
  try_greedy(client);
  std::vector<std::string> obstacles;
  for (const Route route : {Route::ids, Route::chat, Route::text}) {
    if (route == Route::ids && client.audit().endpoint.dialect().tokenize == nullptr) {
      continue;
    }
    std::string obstacle = obstacle_on(route, client);
    if (obstacle.empty()) {
      const LogprobOffer offer = logprobs_on(route, client);
      if (offer.count == 0) {
        obstacle = fmt::format(
            "it gives no logprobs, which a baseline needs, so record one without speculation if "
            "that is on ({})",
            offer.refusal);
      } else if (route != Route::ids || names_its_ids(client)) {
        return {route};
      }
    }
    if (!obstacle.empty() && std::ranges::count(obstacles, obstacle) == 0) {
      obstacles.push_back(obstacle);
    }
  }
  return {std::nullopt, "the server cannot be a baseline: " + join(obstacles, "; and ")};
}

}  // namespace quantgate::drift
