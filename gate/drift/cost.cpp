#include "gate/drift/cost.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/text.hpp"
#include "gate/drift/description.hpp"
#include "gate/drift/expectation.hpp"
#include "gate/drift/signs.hpp"
#include "suites/drift/baseline.hpp"
#include "suites/drift/coverage.hpp"

namespace quantgate::drift {
namespace {

using Basis = Expectation::Basis;

// An expectation holds on the whole, and less exactly for any part.
constexpr double part_allowance = 2;

// Under this share of a control's prediction, the control or the declared format is wrong.
constexpr double least_share = 1.0 / 3;

constexpr size_t least_prompts = 8;

// K scaled by 0.9 costs a small model 0.013 nats. 4-bit activations make over ten times this noise.
constexpr double most_noise = 0.01;

struct PartRatio {
  std::string_view cause;
  std::string where;
  Ratio ratio;
};

// A fault in one of these would be thinned out in the whole.
std::vector<PartRatio> ratios_by_part(const Expectation& expected) {
  std::vector<PartRatio> parts;
  for (const auto& [cause, where, readings] : parts_of(expected.readings)) {
    if (readings.size() >= 2 && readings.size() < expected.readings.size()) {
      parts.push_back({cause, where, Ratio(costs_of(readings), expected.costs(readings, false))});
    }
  }
  return parts;
}

// Load is the one condition that the short prompts differ in.
bool is_sound_alone(const Expectation& expected) {
  const Readings alone =
      only(expected.readings, [](const Reading& one) { return !one.passage->loaded; });
  return Ratio(costs_of(alone), expected.costs(alone, false)).value() <= expected.most;
}

void name_the_mechanism(Judgement& judgement, const DriftEvidence& evidence,
                        const Expectation& expected, const std::vector<Judgement>& signs,
                        const PartRatio* worst) {
  const auto say = [&](std::string_view cause, const std::string& mechanism) {
    judgement.evidence.cause = cause;
    judgement.summary += ". " + mechanism;
  };
  if (worst != nullptr && worst->cause == "under-load"_cause && is_sound_alone(expected)) {
    return say(worst->cause, "It is so only under load, so look at how requests are batched");
  }
  // The last sign, lost recall, goes with every bad fault and says little of where it is.
  for (const Judgement& sign : signs) {
    if (const auto& cause = sign.evidence.cause; cause && cause != "lost-recall"_cause) {
      return say(*cause, "A sign of the cause: " + sign.summary);
    }
  }
  if (drifts_in_decode_alone(evidence, wrong_pass_chance)) {
    const auto [cause, advice] = behind_decode_drift(evidence);
    return say(cause,
               fmt::format("It drifts where it decodes and not where it prefills, {}", advice));
  }
  if (worst != nullptr && worst->ratio.value() > part_allowance * judgement.metrics.at("ratio")) {
    return say(worst->cause, "It is worst " + worst->where);
  }
  say("stored-values"_cause,
      "No sign ties it to a slot, a length or the decode path, so the cache's values are wrong "
      "throughout; --reference MODEL may name the fault");
}

void withhold(Judgement& judgement, const std::string& why) {
  judgement.verdict = Verdict::inconclusive;
  judgement.summary += fmt::format("; {}", why);
}

std::string more_rounds(const DriftEvidence& evidence, const Ratio& ratio, double most) {
  const double tail = ratio.value() < most ? wrong_pass_chance : evidence.level(alarm_share::cost);
  const double rounds = std::ceil(1.5 * static_cast<double>(evidence.rounds_done) *
                                  std::max(ratio.growth_to_decide(most, tail), 1.0));
  return rounds <= 50
             ? fmt::format("a baseline recorded with --drift-rounds {:.0f} should decide it",
                           rounds)
             : "it is too near that for any sample to decide";
}

// Why a drift that is within its bound is still no pass. Empty if it is one.
std::string objection_to_passing(const DriftEvidence& evidence, const Expectation& expected,
                                 const Ratio& ratio, const PartRatio* worst) {
  if (worst != nullptr && worst->ratio.value() > part_allowance * expected.most) {
    return fmt::format(
        "but {} it is {:.1f} times that, on too few prompts to be sure; record a "
        "baseline with more --drift-rounds",
        worst->where, worst->ratio.value());
  }
  if (expected.basis == Basis::control && ratio.high(wrong_pass_chance) < least_share &&
      !evidence.candidate.format.has_eight_bits()) {
    return "that is so much less that the other run is faulty, or the format is not as declared, "
           "so "
           "it cannot vouch for this one; give another control";
  }
  const std::vector<std::string> doubts =
      doubts_about(evidence.reference.readings, evidence.reference.format);
  if (!doubts.empty() && !evidence.options.trusts_baseline) {
    return fmt::format("but {} may be faulty itself: {}. If it is healthy, add --trust-baseline",
                       evidence.reference.name, join(doubts, ", and "));
  }
  return "";
}

// Why its bound would let a mild fault through. Empty if it would not.
std::string too_coarse_for(const DriftEvidence& evidence, const Expectation& expected) {
  const double noise = noise_of(evidence.reference.readings).value_or(0);
  if (expected.source == "--max-kl" || noise <= most_noise) {
    return expected.why_only_a_veto;
  }
  return fmt::format("{}'s own noise is {:.2g} nats, in which a fault can hide",
                     evidence.reference.name, noise);
}

// Why a drift that is over its bound is still no failure. Empty if it is one.
std::string excuse(const DriftEvidence& evidence, const Expectation& expected) {
  if (expected.basis != Basis::noise) {
    return "";
  }
  if (!evidence.has_same_format()) {
    std::vector<std::string> flags;
    if (!evidence.candidate.format.name) {
      flags.emplace_back("--declare kv_dtype=FORMAT");
    }
    if (!evidence.reference.format.name) {
      flags.emplace_back("--declare-baseline kv_dtype=FORMAT");
    }
    return fmt::format(
        "nothing tells what {} holds, and another format would drift too: give {}, or record it "
        "with --server-log",
        evidence.candidate.format.name ? evidence.reference.name + "'s cache" : "the cache",
        join(flags, " and "));
  }
  if (evidence.shows_no_noise() &&
      per_token(expected.readings, &Reading::drift) < eight_bit_budget) {
    return "its decode equals its prefill, so it shows no noise to go by; set a budget with "
           "--max-kl";
  }
  if (evidence.differs_in({"model_dtype", "mamba_state_dtype"})) {
    return "the model computes in another type, so set a budget with --max-kl";
  }
  return evidence.differs_in({"model", "model_revision", "weight_format"})
             ? "the checkpoint differs, so set a budget with --max-kl, or compare both with a "
               "common "
               "reference"
             : "";
}

void decide(Judgement& judgement, const DriftEvidence& evidence, const Expectation& expected,
            const std::vector<Judgement>& signs) {
  const Ratio ratio(costs_of(expected.readings), expected.costs(expected.readings, true));
  if (!ratio.exists()) {
    return withhold(judgement, "the control leaves nothing to expect; record it again");
  }
  const double nats = judgement.metrics.at("kl");
  const std::vector<double> costs = expected.costs(expected.readings, true);
  const double expected_nats = std::accumulate(costs.begin(), costs.end(), 0.0) /
                               static_cast<double>(tokens_in(expected.readings));
  judgement.metrics.insert({{"expected_kl", expected_nats},
                            {"ratio", ratio.value()},
                            {"ratio_low", ratio.low(wrong_pass_chance)},
                            {"ratio_high", ratio.high(wrong_pass_chance)}});
  judgement.bounds["ratio"] = {expected.most, expected.source};
  judgement.summary = fmt::format("drift is {:.2g} nats a token against {:.2g}, {}: a ratio of {}",
                                  nats, expected_nats, expected.what, with_interval(ratio));

  const std::vector<PartRatio> parts = ratios_by_part(expected);
  const auto worst_part =
      std::ranges::max_element(parts, {}, [](const PartRatio& part) { return part.ratio.value(); });
  const PartRatio* worst = parts.empty() ? nullptr : &*worst_part;
  const auto shown = std::ranges::find_if(parts, [&](const PartRatio& part) {
    return part.ratio.low(evidence.level(alarm_share::cost_by_part) /
                          static_cast<double>(parts.size())) >
           part_allowance * expected.fails_over();
  });
  const bool is_over = ratio.low(evidence.level(alarm_share::cost)) > expected.fails_over();
  if (is_over || shown != parts.end()) {
    judgement.verdict = Verdict::fail;
    if (!is_over) {
      judgement.summary += fmt::format(", and of {} {}", with_interval(shown->ratio), shown->where);
    }
    if (const std::string why = excuse(evidence, expected); !why.empty()) {
      return withhold(judgement, why);
    }
    return name_the_mechanism(judgement, evidence, expected, signs, worst);
  }
  if (!evidence.is_complete()) {
    return withhold(judgement, "the run stopped before that was decided");
  }
  const std::string coarse = too_coarse_for(evidence, expected);
  if (!coarse.empty() && ratio.value() < expected.passes_under()) {
    if (objection_to_passing(evidence, expected, ratio, worst).empty()) {
      judgement.evidence.details[too_coarse] = true;
    }
    return withhold(judgement, fmt::format("it is under the bound of {:g}, but {}; {}",
                                           expected.most, coarse, ways_to_a_pass));
  }
  if (ratio.high(wrong_pass_chance) >= expected.passes_under()) {
    std::string why = excuse(evidence, expected);
    if (why.empty() && !coarse.empty()) {
      why = fmt::format("it is not shown to be over that; {}", ways_to_a_pass);
    }
    if (why.empty() && ratio.value() >= expected.passes_under() &&
        ratio.value() <= expected.fails_over()) {
      why = "the runs list too few logprobs to decide a ratio so near it; let each list 20";
    }
    const double edge =
        ratio.value() < expected.most ? expected.passes_under() : expected.fails_over();
    return withhold(judgement, fmt::format("the bound is {:g}, and {}", expected.most,
                                           why.empty() ? more_rounds(evidence, ratio, edge) : why));
  }
  judgement.verdict = Verdict::pass;
  judgement.summary += fmt::format(", under the bound of {:g}", expected.most);
  if (const std::string why = objection_to_passing(evidence, expected, ratio, worst);
      !why.empty()) {
    withhold(judgement, why);
  }
}

// The format has changed, and nothing else has.
bool is_not_in_force(const DriftEvidence& evidence) {
  const KvFormat& from = evidence.reference.format;
  const KvFormat& to = evidence.candidate.format;
  // A quantized cache that equals an unknown one is more likely not in force than a twin of it.
  const bool has_changed = from.name ? from.error != to.error : to.bits < 16 && to.bits > 0;
  return to.name && !evidence.has_same_format() && has_changed &&
         total(evidence.candidate.readings, &Reading::drift).cost == 0;
}

Judgement judge_by(const Expectation& expected, const DriftEvidence& evidence,
                   const std::vector<Judgement>& signs) {
  if (expected.readings.size() < least_prompts) {
    return {
        Verdict::inconclusive,
        fmt::format("only {} tokens of {} prompts could be compared; check that the baseline and "
                    "any control are whole, and list logprobs",
                    tokens_in(expected.readings), expected.readings.size())};
  }
  Judgement judgement = describe(evidence, expected.readings);
  const KvFormat& to = evidence.candidate.format;
  if (is_not_in_force(evidence)) {
    // Tokens alone may all agree by chance.
    const bool is_listed = judgement.metrics.at("listed") > 0;
    judgement.verdict = is_listed ? Verdict::error : Verdict::inconclusive;
    judgement.summary =
        fmt::format("every {} equals {}'s, so {} {} in force{}; check the server's flags",
                    is_listed ? "logprob" : "token", evidence.reference.name, to.shown(),
                    is_listed ? "is not" : "may not be",
                    evidence.reference.format.name ? "" : ", or both have it");
  } else if (expected.basis == Basis::none) {
    judgement.summary =
        fmt::format("{} drifts {:.2g} nats a token", to.shown(), judgement.metrics.at("kl"));
    withhold(judgement, expected.what);
  } else {
    decide(judgement, evidence, expected, signs);
  }
  if (judgement.verdict != Verdict::pass) {
    judgement.evidence.forks = forks_in(expected.readings);
  }
  return judgement;
}

}  // namespace

Judgement judge_cost(const DriftEvidence& evidence, const std::vector<Judgement>& signs) {
  const Expectations expectations = expect(evidence);
  Judgement judgement = judge_by(expectations.first, evidence, signs);
  if (expectations.second) {
    const Judgement other = judge_by(*expectations.second, evidence, signs);
    // Unless --max-ratio asks for proof, it can only veto.
    const bool counts = evidence.options.demands_ratio ||
                        Json(other.metrics)["ratio"].if_number() > expectations.second->most ||
                        other.verdict == Verdict::fail;
    judgement = counts && other.verdict > judgement.verdict ? other : judgement;
  }
  Lines warnings = or_none(judgement.evidence.warnings);
  warnings.insert(warnings.end(), expectations.unused.begin(), expectations.unused.end());
  judgement.evidence.warnings = warnings;
  judgement.evidence.used_a_control = expectations.uses_a_control();
  return judgement;
}

Judgement judge_closeness(const DriftEvidence& evidence) {
  if (!evidence.baseline) {
    return {Verdict::skipped, "the baseline is itself the reference"};
  }
  std::vector<double> now;
  std::vector<double> before;
  for (const Reading& reading : without_copies(evidence.candidate.readings)) {
    if (const Reading* other = evidence.baseline->find(reading)) {
      now.push_back(reading.drift.cost);
      before.push_back(other->drift.power() * reading.drift.weight);
    }
  }
  const Ratio ratio(now, before);
  if (!ratio.exists()) {
    return {Verdict::skipped, "the baseline does not drift on any prompt that both have"};
  }
  std::string closer = "neither";
  std::string finding = "neither is shown to be closer to the reference";
  if (ratio.high(wrong_pass_chance) < 1) {
    closer = "candidate";
    finding = "an improvement: the candidate is closer to the reference";
  } else if (ratio.low(wrong_pass_chance) > 1) {
    closer = "baseline";
    finding = "the baseline is closer to the reference";
  }
  return {.verdict = Verdict::measured,
          .summary = fmt::format("{}; the candidate's drift over the baseline's is {}", finding,
                                 with_interval(ratio)),
          .metrics = {{"ratio", ratio.value()}},
          .evidence = {.details = {{"closer", closer}}}};
}

}  // namespace quantgate::drift
