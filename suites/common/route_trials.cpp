#include "suites/common/route_trials.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "suites/common/fork.hpp"

namespace quantgate {
namespace {

// A token each in any usual vocabulary.
constexpr const char* three_words = "The old man";

// With a start token, and a little more. The shortest chat template adds five.
constexpr int64_t most_raw_tokens = 6;

// Closing a turn and opening another adds three or more.
constexpr int64_t most_continued_tokens = 4;

// It repeats words, so a penalty shows.
ChatRequest some_prose(AuditClient& client) {
  return {.prompt = "Write three short sentences about the sea and the sky.",
          .max_tokens = 24,
          .top_logprobs = logprobs_on_offer(client, 5),
          .streamed = false,
          .without_thinking = true};
}

void fit_requests(Audit& audit, bool raw) {
  if (!audit.stand_in) {
    std::ranges::for_each(audit.endpoint.fit_requests(raw), audit.tell);
  }
}

}  // namespace

void try_the_routes(AuditClient& client) {
  Audit& audit = client.audit();
  fit_requests(audit, false);
  for (const auto& trial : std::exchange(audit.route_trials, {})) {
    try {
      trial(client);
    } catch (const CheckError&) {
      // The check that needs it will meet this again, and report it.
    }
  }
}

std::string raw_prompt_obstacle(AuditClient& client) {
  fit_requests(client.audit(), true);
  return client.obstacle("completions", [&]() -> std::string {
    std::optional<int64_t> raw;
    try {
      raw = client.try_out({.prompt = three_words, .max_tokens = 1, .raw = true}).prompt_tokens;
    } catch (const CheckError& broken) {
      // A gateway for chat alone may answer the other route in any way.
      return std::string("the server refuses plain completions: ") + broken.what();
    }
    if (raw <= most_raw_tokens ||
        raw < client.try_out({.prompt = three_words, .max_tokens = 1}).prompt_tokens) {
      return "";
    }
    return fmt::format(
        "the server puts a plain completion into its chat template: 3 words became {} tokens",
        raw.value_or(0));
  });
}

std::string continuation_obstacle(AuditClient& client) {
  if (!client.audit().endpoint.dialect().continuing) {
    return "the engine is not known to continue an assistant's message";
  }
  return client.obstacle("continuation", [&]() -> std::string {
    ChatRequest request{.prompt = "Tell a story.", .max_tokens = 1, .without_thinking = true};
    const std::optional<int64_t> before = client.try_out(request).prompt_tokens;
    request.answer_so_far = three_words;
    const std::optional<int64_t> after = client.try_out(request).prompt_tokens;
    if (!before || !after) {
      return "the server counts no tokens, which would show that it continues an answer";
    }
    return *after > *before && *after - *before <= most_continued_tokens
               ? ""
               : fmt::format(
                     "the chat template does not continue an assistant's message: 3 words of one "
                     "added {} tokens",
                     *after - *before);
  });
}

void try_greedy(AuditClient& client) {
  const ChatRequest request = some_prose(client);
  client.obstacle("greedy", [&]() -> std::string {
    if (request.top_logprobs == 0) {
      return "";
    }
    const Reply reply = client.try_out(request);
    const bool has_spaces = std::ranges::any_of(reply.tokens, [](const GeneratedToken& generated) {
      return generated.token.find(' ') != std::string::npos;
    });
    client.remember("/drops-leading-spaces", !reply.tokens.empty() && !has_spaces &&
                                                 std::ranges::count(reply.text(), ' ') >= 3);
    return why_not_greedy(not_the_best(reply.tokens));
  });
}

bool drops_leading_spaces(AuditClient& client) {
  try_greedy(client);
  return client.has("/drops-leading-spaces") && client.at("/drops-leading-spaces").boolean();
}

Tally not_the_best(const std::vector<GeneratedToken>& tokens) {
  constexpr double tie = 0.01;  // nats
  Tally tally;
  for (const GeneratedToken& generated : tokens) {
    // A character of several tokens is not in its own list.
    const auto own = std::ranges::find(generated.top, generated.token, &Candidate::token);
    if (own != generated.top.end()) {
      ++tally.trials;
      const bool is_behind = std::ranges::any_of(generated.top, [&](const Candidate& other) {
        return other.token != own->token && other.logprob > own->logprob + tie;
      });
      tally.hits += is_behind ? 1 : 0;
    }
  }
  return tally;
}

std::string why_not_greedy(Tally not_best) {
  // A thinking budget or a least length forces a token now and then.
  if (not_best.hits < 2 || 50 * not_best.hits < not_best.trials) {
    return "";
  }
  return fmt::format(
      "temperature 0 is not greedy: {} of {} tokens were not the best; look for a penalty or a "
      "bias that the server or a proxy adds, or a lenient draft verifier",
      not_best.hits, not_best.trials);
}

}  // namespace quantgate
