#include "gate/compare/paired.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/distributions.hpp"
#include "core/paired.hpp"

namespace quantgate {
namespace {

constexpr double default_margin = 0.05;
constexpr double early_share = 0.25;  // of a test's false alarms, for stopping before the end
constexpr size_t most_names_shown = 4;

Flips flips_of(const std::vector<Pair>& pairs) {
  Flips flips{.pairs = pairs.size()};
  for (const Pair& pair : pairs) {
    flips.worse += pair.candidate < pair.baseline ? 1 : 0;
    flips.better += pair.candidate > pair.baseline ? 1 : 0;
  }
  return flips;
}

bool is_within(Flips flips, double margin) {
  return flips.pairs > 0 && tango_score(flips, -margin) > normal_bound(wrong_pass_chance);
}

// In the order of asking: replies that loop come back last, so that of arrival would be biased.
std::optional<Flips> first_settling(const Pairing& pairing, double margin, double level) {
  Flips flips;
  for (size_t i = 0; i < pairing.unbroken; ++i) {
    const Flips one = flips_of({pairing.pairs[i]});
    flips = {flips.worse + one.worse, flips.better + one.better, i + 1};
    if (one.worse > 0 && flips.difference() < -margin &&
        e_value_worse(flips) >= 1 / (early_share * level)) {
      return flips;
    }
  }
  return std::nullopt;
}

std::string told(Flips flips) {
  const Interval interval = tango_interval(flips);
  return fmt::format(
      "{} worse and {} better of {}: {:+.1f} points (95% interval {:+.1f} to {:+.1f})", flips.worse,
      flips.better, flips.pairs, 100 * flips.difference(), 100 * interval.low, 100 * interval.high);
}

// The whole first, and then each check alone, where one may have fallen unseen among the rest.
std::optional<std::string> find_loss(const Pairing& pairing, double margin, double level) {
  std::map<std::string, std::vector<Pair>> by_check = {{"", pairing.pairs}};
  for (const Pair& pair : pairing.pairs) {
    by_check[pair.check].push_back(pair);
  }
  if (by_check.size() == 2) {
    by_check.erase(std::next(by_check.begin()));
  }
  std::vector<double> p_values;
  p_values.reserve(by_check.size());
  for (const auto& [check, pairs] : by_check) {
    p_values.push_back(mcnemar_worse(flips_of(pairs)));
  }
  p_values = holm(p_values);
  auto p_value = p_values.begin();
  for (const auto& [check, pairs] : by_check) {
    const Flips flips = flips_of(pairs);
    if (const double p = *p_value++; p <= level && !is_within(flips, margin)) {
      return check.empty() ? fmt::format("the candidate is worse (p = {:.2g})", p)
                           : fmt::format(
                                 "the candidate is worse on {}, with {} lost and {} gained "
                                 "(p = {:.2g})",
                                 check, flips.worse, flips.better, p);
    }
  }
  return std::nullopt;
}

void list_flips(Judgement& judgement, const std::vector<Pair>& pairs) {
  std::vector<std::string> table;
  for (const bool worse : {true, false}) {
    std::vector<std::string> names;
    for (const Pair& pair : pairs) {
      if (worse ? pair.candidate < pair.baseline : pair.candidate > pair.baseline) {
        names.push_back(pair.check + "/" + pair.name);
      }
    }
    const char* way = worse ? "worse" : "better";
    judgement.evidence.details[way] = names;
    // The first few of each way come first, since a short report shows only those.
    for (size_t i = 0; i < names.size(); ++i) {
      const size_t shown = std::min(table.size(), worse ? i : most_names_shown + i);
      table.insert(
          i < most_names_shown ? table.begin() + static_cast<ptrdiff_t>(shown) : table.end(),
          fmt::format("{:<7}{}", way, names[i]));
    }
  }
  judgement.evidence.table = table;
}

std::string unpaired_in(const Pairing& pairing) {
  std::string told;
  if (pairing.unanswered > 0) {
    told += fmt::format("; the candidate has no result for {} more", pairing.unanswered);
  }
  if (pairing.left_out > 0) {
    told += fmt::format("; {} more were not run on both sides", pairing.left_out);
  }
  return told;
}

// With repeats a flip may be large or small, and small gains must not pay for large losses.
bool loses_less_on_average(const std::vector<Pair>& pairs, double margin) {
  const auto is_whole = [](double share) { return share == 0 || share == 1; };
  if (std::ranges::all_of(pairs, [&](const Pair& pair) {
        return is_whole(pair.baseline) && is_whole(pair.candidate);
      })) {
    return true;  // the flips say it all
  }
  const auto count = static_cast<double>(pairs.size());
  double mean = 0;
  double square = 0;
  for (const Pair& pair : pairs) {
    mean += (pair.baseline - pair.candidate) / count;
    square += std::pow(pair.baseline - pair.candidate, 2) / count;
  }
  const double error = std::sqrt(std::max(square - mean * mean, 0.0) / count);
  return mean + normal_bound(wrong_pass_chance) * error < margin;
}

// A baseline that passes little has little to lose, and any candidate would be within the margin.
bool can_lose(const std::vector<Pair>& pairs, double margin) {
  double passed = 0;
  for (const Pair& pair : pairs) {
    passed += pair.baseline;
  }
  return passed >= std::min(5 * margin, 0.5) * static_cast<double>(pairs.size());
}

std::string advice_for(Flips flips, double margin) {
  const double room = margin + flips.difference();
  if (room <= 0) {
    return "the drop that was seen is past it";
  }
  const double flipping = std::max(
      static_cast<double>(flips.worse + flips.better) / static_cast<double>(flips.pairs), margin);
  const double z = normal_bound(wrong_pass_chance) + normal_bound(0.2);
  return fmt::format("about {:.0f} scenarios would",
                     10 * std::ceil(z * z * flipping / (room * room) / 10));
}

}  // namespace

Judgement judge_pairs(const Pairing& pairing, double margin, double level) {
  if (!pairing.refusal.empty()) {
    return {Verdict::error, pairing.refusal};
  }
  if (pairing.pairs.empty()) {
    return {Verdict::skipped, "the two runs have no such prompt in common" + unpaired_in(pairing)};
  }
  const Flips flips = flips_of(pairing.pairs);
  const Interval interval = tango_interval(flips);
  const auto pairs = static_cast<double>(flips.pairs);
  const double noise = static_cast<double>(std::min(flips.worse, flips.better)) / pairs;
  const double visible = detectable_drop(flips.pairs, noise, (1 - early_share) * level);
  Judgement judgement{.verdict = Verdict::measured,
                      .metrics = {{"pairs", pairs},
                                  {"worse", static_cast<double>(flips.worse)},
                                  {"better", static_cast<double>(flips.better)},
                                  {"difference", flips.difference()},
                                  {"difference_low", interval.low},
                                  {"difference_high", interval.high},
                                  {"p_value", mcnemar_worse(flips)},
                                  {"detectable_drop", visible}},
                      .evidence = {.warnings = pairing.warnings}};
  list_flips(judgement, pairing.pairs);
  if (const std::optional<Flips> settled = first_settling(pairing, margin, level)) {
    judgement.verdict = Verdict::fail;
    judgement.summary = fmt::format("the candidate is worse, as the first {} settled: {}",
                                    settled->pairs, told(flips));
  } else if (const auto loss = find_loss(pairing, margin, (1 - early_share) * level)) {
    judgement.verdict = Verdict::fail;
    judgement.summary = fmt::format("{}: {}", *loss, told(flips));
  } else if (const auto hint = find_loss(pairing, margin, suggestive)) {
    judgement.verdict = Verdict::inconclusive;
    judgement.summary =
        fmt::format("it is suggested, and not shown, that {}: {}", *hint, told(flips));
  } else if (visible < 1) {
    judgement.summary =
        fmt::format("{}; a drop of {:.0f} points would have shown", told(flips), 100 * visible);
  } else {
    judgement.summary = told(flips) + "; too few to show any drop";
  }
  if (pairing.unanswered > 0) {
    judgement.verdict = std::max(judgement.verdict, Verdict::inconclusive);
  }
  judgement.summary += unpaired_in(pairing);
  return judgement;
}

bool packs_are_settled(const Observations& observations) {
  const CompareOptions options = RunComparison::read(observations).options;
  return first_settling(pair_packs(observations), options.margin.value_or(default_margin),
                        alarm_share::packs * options.false_alarms)
      .has_value();
}

Judgement judge_paired_packs(const Observations& observations) {
  const CompareOptions options = RunComparison::read(observations).options;
  const double margin = options.margin.value_or(default_margin);
  const Pairing pairing = pair_packs(observations);
  Judgement judgement = judge_pairs(pairing, margin, alarm_share::packs * options.false_alarms);
  const Flips flips = flips_of(pairing.pairs);
  if (judgement.verdict == Verdict::skipped && options.margin) {
    return {Verdict::inconclusive,
            "--margin needs scenarios that both runs have; record the baseline with --scenarios N"};
  }
  if (judgement.verdict != Verdict::measured) {
    return judgement;
  }
  const bool whole = pairing.unbroken == pairing.pairs.size() && !pairing.has_gaps;
  const bool strong = can_lose(pairing.pairs, margin);
  const bool on_average = loses_less_on_average(pairing.pairs, margin);
  if (whole && strong && on_average && is_within(flips, margin)) {
    judgement.verdict = Verdict::pass;
    judgement.summary = fmt::format("no worse by {:g} points: {}", 100 * margin, judgement.summary);
    judgement.reach =
        fmt::format("Packs: {} scenarios, to a margin of {:g} points over all of them.",
                    flips.pairs, 100 * margin);
  } else if (options.margin) {
    judgement.verdict = Verdict::inconclusive;
    std::string advice = whole ? advice_for(flips, margin) : "some scenarios are missing";
    advice = on_average ? advice : "the share of repeats that pass may have fallen by more";
    judgement.summary = fmt::format(
        "{}. That does not prove a margin of {:g} points: {}", judgement.summary, 100 * margin,
        strong ? advice : "the baseline passes too few to lose that many");
  }
  return judgement;
}

Judgement judge_paired_needles(const Observations& observations) {
  return judge_pairs(pair_needles(observations), default_margin,
                     alarm_share::needles * RunComparison::read(observations).options.false_alarms);
}

Judgement judge_paired_loops(const Observations& observations) {
  return judge_pairs(pair_endings(observations), 0,
                     alarm_share::loops * RunComparison::read(observations).options.false_alarms);
}

}  // namespace quantgate
