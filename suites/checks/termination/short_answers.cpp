// Does the model answer an easy question and stop? Whether the answer is right is not judged: a
// weak model is not a broken stack.

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/text.hpp"
#include "suites/audit_check.hpp"
#include "suites/common/ending_counts.hpp"
#include "suites/detector/detector.hpp"

namespace quantgate {
namespace {

constexpr size_t asked = 8;
constexpr std::array questions = {
    "What is the capital of France?",   "What colour is a ripe banana?",
    "How many days are in a week?",     "What is the opposite of hot?",
    "Which planet do we live on?",      "What is 2 plus 3?",
    "Which animal says moo?",           "What language is spoken in Spain?",
    "Which season comes after winter?", "What do bees make?",
    "What is the capital of Japan?",    "Which ocean is the largest?",
};

void observe(AuditClient& client) {
  const std::vector<size_t> order = client.random("").permutation(questions.size());
  for (size_t i = 0; i < asked; ++i) {
    const std::string name = std::to_string(i);
    client.ask({name,
                {.prompt = fmt::format("{} Answer in one short sentence.", questions.at(order[i])),
                 .max_tokens = client.audit().answer_budget(),
                 .seed = client.sampler_seed(name)}});
  }
}

enum class Outcome { answered, looped, empty, ran_on, out_of_budget };

Outcome outcome_of(const Exchange& exchange) {
  constexpr size_t far_past_a_sentence = 4096;  // bytes: about a thousand tokens
  const Reply& reply = exchange.reply;
  if (is_cycle(classify(reply, exchange.request).kind)) {
    return Outcome::looped;
  }
  if (reply.stopped_by_itself()) {
    return reply.answer().empty() ? Outcome::empty : Outcome::answered;
  }
  return reply.answer().size() >= far_past_a_sentence ? Outcome::ran_on : Outcome::out_of_budget;
}

struct OutcomeName {
  Outcome outcome;
  const char* metric;
  const char* words;
};
constexpr std::array<OutcomeName, 5> outcome_names = {{
    {Outcome::answered, "answered", "answered and stopped"},
    {Outcome::looped, "loops", "looped"},
    {Outcome::empty, "empty", "stopped with no answer"},
    {Outcome::ran_on, "ran_on", "wrote pages and never stopped"},
    {Outcome::out_of_budget, "out_of_budget", "ran out of budget"},
}};

Judgement judge(const CheckResults& results) {
  std::map<Outcome, size_t> counts;
  Json::Array not_answered;
  size_t longest = 0;
  for (size_t i = 0; i < asked; ++i) {
    const Exchange exchange = results.exchange(std::to_string(i));
    const Outcome outcome = outcome_of(exchange);
    ++counts[outcome];
    longest = std::max(longest, exchange.reply.text_bytes());
    if (outcome != Outcome::answered) {
      not_answered.emplace_back(exchange.key);
    }
  }
  Judgement judgement{
      .verdict = Verdict::inconclusive,
      .evidence = {.details = {{"not_answered", not_answered}}},
      .reach = fmt::format("Termination: {} easy questions, greedy, one at a time; the longest "
                           "reply had {} bytes.",
                           asked, longest)};
  std::vector<std::string> parts;
  for (const auto& [outcome, metric, words] : outcome_names) {
    judgement.metrics[metric] = static_cast<double>(counts[outcome]);
    if (counts[outcome] > 0) {
      parts.push_back(fmt::format("{} {}", counts[outcome], words));
    }
  }
  judgement.summary = fmt::format("of {} replies, {}", asked, join(parts, ", "));

  // Untagged reasoning also runs to pages, so that counts only when no reply at all has ended.
  const size_t broken = counts[Outcome::looped] + counts[Outcome::empty] +
                        (counts[Outcome::answered] == 0 ? counts[Outcome::ran_on] : 0);
  const RateLimit limit = loop_limit(results, audit_share::termination.level());
  if (counts[Outcome::answered] == asked) {
    judgement.verdict = Verdict::pass;
  } else if (verdict_on_rate({broken, asked}, limit) == Verdict::fail) {
    judgement.verdict = Verdict::fail;
  } else if (counts[Outcome::ran_on] + counts[Outcome::out_of_budget] > 0) {
    judgement.summary +=
        fmt::format("; raise --max-tokens from {} to tell a verbose model from one that never ends",
                    results.exchange("0").budget());
  } else {
    judgement.summary += fmt::format("; a healthy model does that now and then, and {} would fail",
                                     most_tolerated(asked, limit) + 1);
  }
  return judgement;
}

}  // namespace

std::vector<AuditCheck> termination_short_answers() {
  return {{.id = "termination/short-answers",
           .description = "Easy questions get an answer that ends",
           .observe = observe,
           .judge = judge,
           .cost = [](const Audit&) {
             return Cost{40 * asked, 15 * asked};
           }}};
}

}  // namespace quantgate
