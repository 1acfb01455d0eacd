// Records the answers that another server will be led along, and this one's own noise.

#include "suites/drift/baseline.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "suites/drift/coverage.hpp"
#include "suites/drift/recording.hpp"
#include "suites/drift/route.hpp"
#include "suites/common/route_trials.hpp"
#include "suites/audit_check.hpp"

namespace quantgate {
namespace drift {
namespace {

constexpr double long_noise_contrast = 5;

size_t longest_list_in(const Readings& own) {
  size_t longest = 0;
  for (const Reading& reading : own) {
    for (const auto& [position, step] : reading.passage->answer.steps) {
      longest = std::max(longest, step.top.size());
    }
  }
  return longest;
}

Tally not_the_best_in(const Readings& own) {
  std::vector<GeneratedToken> tokens;
  for (const Reading& reading : own) {
    // A sum of twins may well be ahead of the best token.
    if (reading.passage->answer.lists_drop_spaces) {
      continue;
    }
    for (const auto& [position, step] : reading.passage->answer.steps) {
      GeneratedToken& generated = tokens.emplace_back(GeneratedToken{step.token});
      for (const auto& [token, logprob] : step.top) {
        generated.top.push_back({token, logprob});
      }
    }
  }
  return not_the_best(tokens);
}

Judgement judge(const Seen& seen) {
  if (seen.has("skipped")) {
    return {Verdict::skipped, seen.at("skipped").text()};
  }
  const Anchor anchor = read_anchor(seen.observations());
  const Readings own = read(anchor, anchor.trail);
  if (const std::optional<Judgement> fault = judge_broken_lists(broken_lists_in(own))) {
    return *fault;
  }
  int64_t longest = 0;
  int64_t generated = 0;
  for (const Reading& reading : own) {
    longest = std::max(longest, reading.points.empty() ? 0 : reading.passage->prompt_tokens);
    generated += reading.generated;
  }
  // An empty answer costs the token that ends it, at most.
  if (tokens_in(own) == 0 && generated > std::ssize(own)) {
    return {Verdict::skipped, "the server's replies hold no logprobs, which a baseline needs"};
  }
  if (const std::vector<std::string> gaps = gaps_in_answers(own); !gaps.empty()) {
    return {Verdict::inconclusive, fmt::format("it cannot be a baseline: {}; read the server's log",
                                               join(gaps, ", and "))};
  }
  const size_t answers = compared(own).size();
  const std::optional<double> noise = noise_of(own);
  Judgement judgement{
      .verdict = Verdict::measured,
      .summary = fmt::format("{} tokens of {} answers are stored for `quantgate compare`; {}",
                             tokens_in(own), answers,
                             noise ? fmt::format("decode and prefill differ by {:.2g} nats", *noise)
                                   : "none could be read again, so its noise is not known"),
      .metrics = {{"tokens", static_cast<double>(tokens_in(own))},
                  {"prompts", static_cast<double>(answers)},
                  {"longest_prompt", static_cast<double>(longest)},
                  {"generated_tokens", static_cast<double>(generated)}},
      .evidence = {{"anchor", anchor.id},
                   {"route", name_of(anchor.route)},
                   {"warnings", doubts_about(own, KvFormat(anchor.target))}}};
  if (noise) {
    judgement.metrics["noise"] = *noise;
  }
  return judgement;
}

}  // namespace

std::optional<double> noise_of(const Readings& own) {
  const Readings readings = without_copies(own);
  return total(readings, &Reading::noise).weight > 0
             ? std::optional(per_token(readings, &Reading::noise))
             : std::nullopt;
}

std::vector<std::string> doubts_about(const Readings& own, const KvFormat& format) {
  std::vector<std::string> doubts;
  const Readings copies = only(
      own, [](const Reading& reading) { return reading.is_copy() && reading.passage->rung == 0; });
  const size_t right =
      only(copies, [](const Reading& reading) { return is_right(*reading.passage); }).size();
  if (4 * right < copies.size()) {
    doubts.push_back(
        fmt::format("it copies only {} of {} short texts right", right, copies.size()));
  }
  if (const std::string why = why_not_greedy(not_the_best_in(own)); !why.empty()) {
    doubts.push_back(why);
  }
  if (longest_list_in(own) == 1) {
    doubts.emplace_back("it lists one logprob a token, which shows under half of a drift");
  }
  const std::optional<double> noise = noise_of(own);
  const size_t answers = without_copies(own).size();
  const size_t reread = only(own, [](const Reading& one) { return one.noise.weight > 0; }).size();
  if (!noise || 4 * reread < answers) {
    doubts.push_back(fmt::format(
        "{} of its {} answers could be read again, to hold decode to prefill", reread, answers));
  } else if ((format.has_eight_bits() || !format.name) && *noise > format.budget()) {
    doubts.push_back(fmt::format(
        "its decode and its prefill differ by {:.2g} nats, over the {:.2g} that an 8-bit cache may "
        "cost{}",
        *noise, format.budget(),
        format.name ? "" : " (if it has fewer bits, declare its kv_dtype)"));
  }
  const auto noise_where = [&](bool is_long) {
    return per_token(only(without_copies(own),
                          [&](const Reading& one) { return (one.passage->rung > 0) == is_long; }),
                     &Reading::noise);
  };
  if (noise_where(true) > std::max(format.budget(), long_noise_contrast * noise_where(false))) {
    doubts.push_back(
        fmt::format("its decode and its prefill differ by {:.2g} nats on long prompts, and by "
                    "{:.2g} on short ones",
                    noise_where(true), noise_where(false)));
  }
  return doubts;
}

}  // namespace drift

std::vector<SuiteRecipe> drift_suites() {
  return {{.id = "drift/baseline",
           .description = "Answers and logprobs, for `quantgate compare` to replay",
           .observe = drift::record_anchor,
           .judge = drift::judge,
           .cost = drift::cost_of_recording,
           .try_routes = drift::choose_route}};
}

}  // namespace quantgate
