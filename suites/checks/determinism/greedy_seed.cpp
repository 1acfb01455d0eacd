// Does the same request get the same reply? Where it does not, the logprobs at the first differing
// token tell rounding noise, or a sampler that ignores its seed, from a model that computed
// something else.

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/text.hpp"
#include "suites/audit_check.hpp"
#include "suites/common/coverage.hpp"
#include "suites/common/ending_counts.hpp"
#include "suites/common/fork.hpp"
#include "suites/common/route_trials.hpp"

namespace quantgate {
namespace {

constexpr size_t repeats = 3;
constexpr int64_t reply_tokens = 64;
constexpr int top_logprobs = 5;
constexpr std::array prompts = {"Tell me a short story about a lighthouse keeper.",
                                "Explain how a bicycle pump works.",
                                "Write a Python function that reverses a string.",
                                "Describe a walk through a market.",
                                "Give me advice on learning to swim.",
                                "Invent a name for a bakery, and say why it suits."};
constexpr size_t usual_prompts = 3;  // the others are for a result in doubt

struct Sampling {
  double temperature;

  bool greedy() const { return temperature == 0; }
};

std::string first_name(size_t prompt) {
  return fmt::format("{}/first", prompt);
}

std::string repeat_name(size_t prompt, size_t repeat) {
  return fmt::format("{}/{}", prompt, repeat);
}

void ask_prompts(const Sampling& sampling, AuditClient& client, size_t count) {
  const int listed = logprobs_on_offer(client, top_logprobs);
  for (size_t i = 0; i < count; ++i) {
    const ChatRequest request{.prompt = prompts.at(i),
                              .max_tokens = std::min(reply_tokens, client.audit().answer_budget()),
                              .temperature = sampling.temperature,
                              .seed = client.sampler_seed(fmt::format("{}/seed", i)),
                              .top_logprobs = listed};
    // This first request leaves the prompt cached for all the repeats alike, since cold and cached
    // prefill may round differently. With its own seed, it also shows that sampling takes place.
    ChatRequest first = request;
    ++first.seed;
    first.max_tokens = sampling.greedy() ? 1 : request.max_tokens;
    client.ask({first_name(i), first, sampling.greedy() ? filler_mark() : Json()});
    for (size_t repeat = 0; repeat < repeats; ++repeat) {
      client.ask({repeat_name(i, repeat), request});
    }
  }
}

struct Comparison {
  size_t prompts = 0;
  std::vector<Fork> forks;
  size_t forked_at_once = 0;  // prompts whose replies differ from their first word
  Noise noise;
  bool any_empty = false;
  bool seed_matters = false;
  std::vector<double> gaps;  // the widest of each prompt

  // Where the tokens that agree drift, the kernels do not repeat, and a token may take another
  // expert. So one wide gap may be chance.
  bool is_corrupt() const {
    constexpr double least_drift = 0.01;
    const auto over = [&](double nats) {
      return std::ranges::count_if(gaps, [&](double gap) { return gap > nats; });
    };
    return noise.drift < least_drift ? over(rounding_nats) > 0
                                     : over(2 * widest_near_tie) > 0 || over(noise.corrupt()) > 1;
  }
};

Comparison compare(const CheckResults& results) {
  Comparison comparison;
  for (size_t i = 0; i < usual_prompts || results.has(repeat_name(i, repeats - 1)); ++i) {
    const Exchange base = results.exchange(repeat_name(i, 0));
    const Exchange other_seed = results.exchange(first_name(i));
    ++comparison.prompts;
    comparison.any_empty |= trim(base.reply.text()).empty();
    comparison.seed_matters |= other_seed.reply.text() != base.reply.text();
    bool at_once = false;
    double& gap = comparison.gaps.emplace_back(0);
    for (size_t repeat = 1; repeat < repeats; ++repeat) {
      const Exchange again = results.exchange(repeat_name(i, repeat));
      comparison.noise.add(base.reply, again.reply);
      if (auto fork = find_fork(base, again)) {
        at_once |= fork->is_in_first_word();
        gap = std::max(gap, fork->nats.value_or(0));
        comparison.forks.push_back(*fork);
      }
    }
    comparison.forked_at_once += at_once ? 1 : 0;
  }
  return comparison;
}

void observe(const Sampling& sampling, AuditClient& client) {
  ask_prompts(sampling, client, usual_prompts);
  const Comparison comparison = compare(client);
  if ((sampling.greedy() && comparison.forked_at_once >= usual_prompts) ||
      (std::ranges::max(comparison.gaps) > comparison.noise.corrupt() &&
       !comparison.is_corrupt()) ||
      watch_is_in_doubt(client)) {
    ask_prompts(sampling, client, prompts.size());
  }
}

Judgement judge_identical(const Sampling& sampling, const Comparison& comparison) {
  if (!sampling.greedy() && !comparison.seed_matters) {
    return {Verdict::skipped, "another seed gave the same text, so the server did not sample"};
  }
  return {Verdict::pass,
          fmt::format("{} prompts gave the same text {} times each", comparison.prompts, repeats)};
}

Judgement judge_forks(const Sampling& sampling, const Comparison& comparison) {
  const std::vector<Fork>& forks = comparison.forks;
  const Fork& worst = *std::max_element(
      forks.begin(), forks.end(), [](const Fork& a, const Fork& b) { return a.nats < b.nats; });
  const bool all_measured =
      std::all_of(forks.begin(), forks.end(), [](const Fork& fork) { return fork.nats_are_exact; });
  const std::string differ = fmt::format("{} of {} repeats differ, one {}", forks.size(),
                                         comparison.prompts * (repeats - 1), worst.where());

  Judgement judgement{.evidence = worst.evidence()};
  if (worst.nats) {
    judgement.metrics["logprob_gap"] = *worst.nats;
    judgement.bounds["logprob_gap"] = {rounding_nats, "four BF16 steps of a logit under 32"};
  }
  const auto conclude = [&](Verdict verdict, std::string_view why) {
    judgement.verdict = verdict;
    judgement.summary = fmt::format("{}: {}", differ, why);
    return judgement;
  };
  if (worst.nats > rounding_nats && !comparison.is_corrupt()) {
    return conclude(Verdict::inconclusive,
                    fmt::format("a logprob gap of {:.2f} is wide for rounding, but tokens that "
                                "agree drift by {:.2f} too; audit it with no other traffic",
                                *worst.nats, comparison.noise.drift));
  }
  if (worst.nats > rounding_nats) {
    return conclude(Verdict::fail,
                    fmt::format("a logprob gap of {:.2f} is no near-tie", *worst.nats));
  }
  if (all_measured) {
    return sampling.greedy() ? conclude(Verdict::pass, "only at near-ties, which rounding explains")
                             : conclude(Verdict::skipped,
                                        "the logprobs agree, so the engine ignores seeds or is not "
                                        "bit-repeatable");
  }
  if (sampling.greedy() &&
      forks_at_once_too_often({comparison.forked_at_once, comparison.prompts})) {
    return conclude(
        Verdict::fail,
        "every prompt forks in its first word, too often for near-ties at temperature 0");
  }
  return conclude(Verdict::inconclusive,
                  "the server gave no logprobs for those tokens, which would tell noise or an "
                  "ignored seed from corruption; enable them, or audit it with no other traffic");
}

Judgement judge(const Sampling& sampling, const CheckResults& results) {
  const Comparison comparison = compare(results);
  Judgement judgement = comparison.forks.empty() ? judge_identical(sampling, comparison)
                                                 : judge_forks(sampling, comparison);
  if (comparison.any_empty && judgement.verdict < Verdict::inconclusive) {
    return {Verdict::inconclusive, "some replies are empty, which proves nothing; see termination"};
  }
  if (sampling.greedy() && judgement.verdict == Verdict::pass) {
    std::vector<GeneratedToken> tokens;
    for (size_t i = 0; i < comparison.prompts; ++i) {
      const Reply reply = results.exchange(repeat_name(i, 0)).reply;
      tokens.insert(tokens.end(), reply.tokens.begin(), reply.tokens.end());
    }
    if (const std::string why = why_not_greedy(not_the_best(tokens)); !why.empty()) {
      judgement = {Verdict::inconclusive, why};
    }
  }
  judgement.metrics["repeats_that_differ"] = static_cast<double>(comparison.forks.size());
  judgement.reach =
      fmt::format("Repeats: short prompts sent before, up to {} output tokens, one at a time.",
                  longest_reply(results.exchanges()));
  return judgement;
}

AuditCheck check(const char* id, Sampling sampling, const char* description) {
  return {.id = id,
          .description = description,
          .observe = [sampling](AuditClient& client) { observe(sampling, client); },
          .judge = [sampling](const CheckResults& results) { return judge(sampling, results); },
          .cost =
              [sampling](const Audit&) {
                const auto replies =
                    static_cast<int64_t>(usual_prompts * (repeats + (sampling.greedy() ? 0 : 1)));
                return Cost{40 * replies, reply_tokens * replies};
              },
          .try_routes = try_greedy};
}

}  // namespace

std::vector<AuditCheck> determinism_greedy_seed() {
  return {check("determinism/greedy", {0}, "Temperature 0 gives the same text again"),
          check("determinism/seed", {1}, "A fixed seed gives the same sample again")};
}

}  // namespace quantgate
