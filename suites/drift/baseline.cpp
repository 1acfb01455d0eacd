#include "suites/drift/baseline.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "suites/common/route_trials.hpp"

namespace quantgate::drift {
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

}  // namespace quantgate::drift
