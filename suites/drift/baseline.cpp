// Records the answers that another server will be led along, and this one's own noise.

#include "suites/drift/baseline.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "suites/drift/recording.hpp"
#include "suites/drift/route.hpp"
#include "suites/route_trials.hpp"
#include "suites/suite.hpp"

namespace quantgate {
namespace drift {
namespace {

constexpr double long_noise_contrast = 5;

size_t count_nans(const Anchor& anchor) {
  size_t nans = 0;
  for (const auto& [name, walk] : anchor.trail.walks) {
    for (const auto& [position, step] : walk.steps) {
      nans += std::ranges::any_of(step.top, [](const auto& top) { return std::isnan(top.second); })
                  ? 1
                  : 0;
    }
  }
  return nans;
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
  if (const size_t nans = count_nans(anchor); nans > 0) {
    return {.verdict = Verdict::fail,
            .summary = fmt::format("the logprobs of {} tokens are not numbers", nans),
            .metrics = {{"not_numbers", static_cast<double>(nans)}},
            .bounds = {{"not_numbers", {0, "no healthy model's logits are NaN"}}}};
  }
  const Readings own = read(anchor, anchor.trail);
  if (tokens_in(own) == 0) {
    return {Verdict::skipped, "the server's replies hold no logprobs, which a baseline needs"};
  }
  int64_t longest = 0;
  int64_t generated = 0;
  for (const Reading& reading : own) {
    longest = std::max(longest, reading.passage->prompt_tokens);
    generated += reading.generated;
  }
  const std::optional<double> noise = noise_of(own);
  Judgement judgement{
      .verdict = Verdict::measured,
      .summary = fmt::format("{} tokens of {} answers are stored for `quantgate compare`; {}",
                             tokens_in(own), own.size(),
                             noise ? fmt::format("decode and prefill differ by {:.2g} nats", *noise)
                                   : "none could be read again, so its noise is not known"),
      .metrics = {{"tokens", static_cast<double>(tokens_in(own))},
                  {"prompts", static_cast<double>(own.size())},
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
  const std::optional<double> noise = noise_of(own);
  if (!noise) {
    doubts.emplace_back("none of its answers could be read again, to hold decode to prefill");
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
