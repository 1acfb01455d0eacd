#include "runners/endpoint/thinking.hpp"

#include <fmt/core.h>

#include <cmath>

#include "core/text.hpp"
#include "runners/endpoint/batch.hpp"

namespace quantgate {
namespace {

constexpr int64_t trial_tokens = 512;
constexpr int64_t trial_budget = 8;
constexpr int64_t budget_slack =
    24;  // an engine may close the reasoning with a sentence of its own

// Any model that thinks spends more than the trial budget on this.
ChatRequest puzzle(CancelRule seen_enough) {
  return {.prompt =
              "A train leaves at 9:47 and the journey takes 2 hours and 38 minutes, with a further "
              "delay of 56 minutes. When does it arrive? Give only the time.",
          .max_tokens = trial_tokens,
          .seed = 1,
          .reason_to_cancel = std::move(seen_enough)};
}

CancelRule once_it_has_thought(int64_t tokens) {
  return [tokens](const Reply& reply) {
    return reply.tokens_thought() > tokens ? std::optional<std::string>("it thinks") : std::nullopt;
  };
}

Json::Object switch_for(bool on, const Dialect& dialect, const ThinkingTrial& trial) {
  std::string refusal;
  for (const Json::Object& fields : on ? dialect.thinking_on : dialect.thinking_off) {
    try {
      if (trial(fields, puzzle(once_it_has_thought(0))).thoughts().empty() != on) {
        return fields;
      }
    } catch (const RequestRefused&) {
      refusal = ", and the server refused " + Json(fields).dump();
    }
  }
  throw RunError(fmt::format(
      "--thinking {} did not take effect: the model {}{}; give this model's own switch with "
      "--extra-body, or leave the flag out",
      on ? "on" : "off", on ? "answered with no reasoning" : "still reasons", refusal));
}

}  // namespace

Thinking Thinking::parse(const std::string& text) {
  if (text == "on" || text == "off") {
    return {text == "on"};
  }
  const double tokens = parse_number(text).value_or(0);
  if (tokens < 1 || tokens > 1e6 || tokens != std::floor(tokens)) {
    throw UsageError(
        fmt::format("--thinking is '{}'; give on, off, or a budget of 1 to 1000000 tokens", text));
  }
  return {true, static_cast<int64_t>(tokens)};
}

std::string Thinking::text() const {
  if (budget) {
    return std::to_string(*budget);
  }
  return on ? "on" : "off";
}

Json::Object fields_for(const Thinking& wanted, const Dialect& dialect,
                        const ThinkingTrial& trial) {
  if (wanted.budget && dialect.thinking_budget_field.empty()) {
    throw RunError(fmt::format(
        "the {} dialect has no thinking budget; give --thinking on or off, or --engine if the "
        "engine was not recognised",
        dialect.name));
  }
  Json::Object fields = switch_for(wanted.on, dialect, trial);
  if (!wanted.budget) {
    return fields;
  }
  // The user's budget may be more than any short trial would reach.
  fields[dialect.thinking_budget_field] = trial_budget;
  const int64_t most = trial_budget + budget_slack;
  if (trial(fields, puzzle(once_it_has_thought(2 * most))).tokens_thought() > most) {
    throw RunError(fmt::format(
        "--thinking {} did not take effect: the model reasoned on past a trial budget of {} "
        "tokens; start the server with a reasoning parser",
        *wanted.budget, trial_budget));
  }
  fields[dialect.thinking_budget_field] = *wanted.budget;
  return fields;
}

}  // namespace quantgate
