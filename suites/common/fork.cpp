#include "suites/common/fork.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "suites/common/alarm_budget.hpp"

namespace quantgate {
namespace {

bool is_nan(const Candidate& candidate) {
  return std::isnan(candidate.logprob);
}

// A probability of 0 is the sampler's mask, and says only that the token is behind the others. So
// such a token is as good as not listed.
GeneratedToken unmasked(GeneratedToken generated) {
  std::erase_if(generated.top, [](const Candidate& one) { return std::exp(one.logprob) == 0; });
  return generated;
}

bool has_usable_logprobs(const GeneratedToken& generated) {
  return generated.top.size() >= 2 && std::ranges::none_of(generated.top, is_nan);
}

bool less_likely(const Candidate& a, const Candidate& b) {
  return a.logprob < b.logprob;
}

// Adds what `own`'s list shows of the disagreement.
void measure(const GeneratedToken& own, const GeneratedToken& other, bool greedy, Fork& fork) {
  const Candidate& best = *std::max_element(own.top.begin(), own.top.end(), less_likely);
  const auto weigh = [&](const std::vector<Candidate>& top, const std::string& token) {
    auto listed = std::find_if(top.begin(), top.end(),
                               [&](const Candidate& one) { return one.token == token; });
    if (listed == top.end()) {  // so it is at most as likely as the last that is
      listed = std::min_element(top.begin(), top.end(), less_likely);
      fork.nats_are_exact = false;
    }
    fork.nats = std::max(fork.nats.value_or(0), best.logprob - listed->logprob);
  };
  weigh(other.top, best.token);
  if (greedy) {
    weigh(own.top, other.token);
  }
}

size_t tokens_shared(const Reply& first, const Reply& second) {
  const auto same = [](const GeneratedToken& a, const GeneratedToken& b) {
    return a.token == b.token;
  };
  return std::mismatch(first.tokens.begin(), first.tokens.end(), second.tokens.begin(),
                       second.tokens.end(), same)
             .first -
         first.tokens.begin();
}

void measure(const Reply& first, const Reply& second, bool greedy, Fork& fork) {
  const size_t at = tokens_shared(first, second);
  if (at == first.tokens.size() || at == second.tokens.size()) {
    return;
  }
  fork.token = at;
  const GeneratedToken a = unmasked(first.tokens[at]);
  const GeneratedToken b = unmasked(second.tokens[at]);
  if (has_usable_logprobs(a) && has_usable_logprobs(b)) {
    fork.nats_are_exact = true;
    measure(a, b, greedy, fork);
    measure(b, a, greedy, fork);
  }
}

// Engines trim blanks around reasoning differently when they stream.
std::string text_of(const Reply& reply) {
  return reply.thoughts() + reply.answer();
}

}  // namespace

std::string Fork::where() const {
  const auto quoted = [](const std::string& text) {
    return "\"" + printable(excerpt(text, 20)) + "\"";
  };
  return fmt::format("{}{} ({} or {})",
                     shared_text.empty() ? "from the start"
                                         : "after " + count_of(shared_text.size(), "byte", "bytes"),
                     token ? fmt::format(", at token {}", *token + 1) : "", quoted(first_goes_on),
                     quoted(second_goes_on));
}

Evidence Fork::evidence() const {
  return {.details = {{"observations", keys},
                      {"byte", shared_text.size()},
                      {"token_index", token},
                      {"continuations",
                       std::vector{excerpt(first_goes_on, 200), excerpt(second_goes_on, 200)}}}};
}

std::optional<Fork> find_fork(const Exchange& first, const Exchange& second) {
  const std::string a = text_of(first.reply);
  const std::string b = text_of(second.reply);
  if (a == b) {
    return std::nullopt;
  }
  const auto shared =
      static_cast<size_t>(std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin());
  Fork fork{{first.key, second.key}, a.substr(0, shared), a.substr(shared), b.substr(shared)};
  measure(first.reply, second.reply, first.is_greedy(), fork);
  return fork;
}

void Noise::add(const Reply& first, const Reply& second) {
  for (size_t i = 0, end = tokens_shared(first, second); i < end; ++i) {
    GeneratedToken a = unmasked(first.tokens[i]);
    GeneratedToken b = unmasked(second.tokens[i]);
    if (has_usable_logprobs(a) && has_usable_logprobs(b)) {
      std::sort(a.top.rbegin(), a.top.rend(), less_likely);
      std::sort(b.top.rbegin(), b.top.rend(), less_likely);
      const double moved = a.top[0].logprob - b.top[0].logprob;
      drift = std::max(drift, std::abs(moved));
      swing = std::max(swing, std::abs(moved - (a.top[1].logprob - b.top[1].logprob)));
    }
  }
}

double Noise::near_tie() const {
  return std::clamp(2 * drift, rounding_nats, widest_near_tie);
}

double Noise::corrupt() const {
  return 2 * std::clamp(swing, near_tie(), widest_near_tie);
}

bool forks_at_once_too_often(Tally prompts) {
  constexpr double near_ties_in_a_word = 0.1;
  // Two looks, and the stream's other test.
  return prompts.hits == prompts.trials &&
         binomial_upper_tail(prompts, near_ties_in_a_word) < audit_share::forks.level(3);
}

std::optional<Judgement> judge_logprobs(const std::vector<Exchange>& exchanges) {
  for (const Exchange& exchange : exchanges) {
    const std::vector<GeneratedToken>& tokens = exchange.reply.tokens;
    const auto broken = std::ranges::find_if(
        tokens, [](const GeneratedToken& one) { return std::ranges::any_of(one.top, is_nan); });
    if (broken != tokens.end()) {
      return Judgement{.verdict = Verdict::fail,
                       .summary = fmt::format("a logprob of token {} of {} is not a number",
                                              broken - tokens.begin() + 1, exchange.key),
                       .evidence = {.observation = exchange.key}};
    }
  }
  return std::nullopt;
}

int logprobs_on_offer(AuditClient& client, int wanted) {
  return client.accepts(fmt::format("top-{}-logprobs", wanted),
                        {.prompt = "Name a fruit.", .top_logprobs = wanted})
             ? wanted
             : 0;
}

}  // namespace quantgate
