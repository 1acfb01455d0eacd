#include "gate/drift/signs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "core/statistics.hpp"
#include "runners/endpoint/dialect.hpp"

namespace quantgate::drift {
namespace {

constexpr double step_contrast = 5;
constexpr double path_contrast = 3;

// Of the probability of a known answer. A healthy NVFP4 cache takes about a tenth from a 135M
// model.
constexpr double most_lost_by_eight_bits = 0.1;
constexpr double most_lost_by_fewer = 0.4;

double real(size_t count) {
  return static_cast<double>(count);
}

}  // namespace

double noise_power(const DriftEvidence& evidence, const Readings& readings) {
  const std::vector<double> costs = noise_at(readings, evidence.reference, false);
  const double weight = total(readings, &Reading::drift).weight;
  return weight > 0 ? std::accumulate(costs.begin(), costs.end(), 0.0) / weight : 0;
}

Judgement found(bool is_shown, std::string_view cause, const std::string& summary) {
  return {.verdict = is_shown ? Verdict::fail : Verdict::inconclusive,
          .summary = summary + (is_shown ? "" : "; that is suggested, and not shown"),
          .evidence = {.cause = std::string(cause)}};
}

Judgement judge_length_step(const DriftEvidence& evidence) {
  const std::vector<Readings> rungs = by_rung(without_copies(evidence.candidate.readings));
  if (rungs.size() < 2) {
    return {Verdict::skipped, "only prompts of one length were compared"};
  }
  Judgement worst{
      Verdict::pass, "drift has no step up to " + length_of(rungs.back()), {{"step", 0}}};
  Readings shorter = rungs.front();
  for (size_t i = 1; i < rungs.size() && worst.verdict != Verdict::fail; ++i) {
    // A healthy cache's drift may grow with length, so a rung is held to the one below it too.
    const double before =
        std::max({total(shorter, &Reading::drift).power(),
                  total(rungs[i - 1], &Reading::drift).power(), noise_power(evidence, rungs[i])});
    const auto high_in = [&](const Readings& some) {
      return Tally{
          only(some, [&](const Reading& one) { return one.drift.power() > step_contrast * before; })
              .size(),
          some.size()};
    };
    Readings longer;
    for (size_t j = i; j < rungs.size(); ++j) {
      longer.insert(longer.end(), rungs[j].begin(), rungs[j].end());
    }
    const double step = total(rungs[i], &Reading::drift).power() / before;
    const double p_value = fisher_less(high_in(shorter), high_in(longer)) * real(rungs.size() - 1);
    const double steepest = std::max(step, worst.metrics["step"]);
    if (step > step_contrast) {
      worst =
          found(p_value <= evidence.level(alarm_share::each_of_four_signs), "length-step"_cause,
                fmt::format("drift is {:.0f} times as high at {} as at {}, so something breaks "
                            "between those lengths: a chunk, a window, a graph's size or an index",
                            step, length_of(rungs[i]), length_of(rungs[i - 1])));
      worst.bounds["step"] = {step_contrast, "a healthy cache's drift changes little with length"};
    }
    worst.metrics["step"] = steepest;
    shorter.insert(shorter.end(), rungs[i].begin(), rungs[i].end());
  }
  return worst;
}

bool drifts_in_decode_alone(const DriftEvidence& evidence, double level) {
  const Readings readings = without_copies(evidence.candidate.readings);
  const double noise = noise_power(evidence, readings);
  std::vector<double> by_decode;
  std::vector<double> by_prefill;
  for (const Reading& reading : readings) {
    by_decode.push_back(reading.by_decode.cost);
    by_prefill.push_back(std::max(reading.by_prefill.cost, noise * reading.by_prefill.weight));
  }
  return Ratio(by_decode, by_prefill).low(level) > path_contrast;
}

Mechanism behind_decode_drift(const DriftEvidence& evidence) {
  if (prefill_reads_cache(evidence.candidate_target) || evidence.candidate.format.bits >= 16) {
    return {"decode-path"_cause, "so look at the decode kernel, its graph or the draft verifier"};
  }
  return {"stored-values-or-decode"_cause,
          "and this server's prefill may not read the cache, so either the stored values or the "
          "decode kernel is wrong; `quantgate probe` tells them apart"};
}

Judgement judge_decode_against_prefill(const DriftEvidence& evidence) {
  const Readings answers = without_copies(evidence.candidate.readings);
  const Readings readings =
      only(answers, [](const Reading& reading) { return reading.noise.weight > 0; });
  if (readings.size() < 2) {
    return {Verdict::skipped, "the candidate lists no logprobs, or read no answer again"};
  }
  const KvFormat& format = evidence.candidate.format;
  const double nats = per_token(readings, &Reading::noise);
  // A lossy cache is noisy in itself, and a 4-bit one by an amount that only its like can tell.
  std::optional<double> allowed;
  const double to_nats = total(readings, &Reading::drift).weight / real(tokens_in(readings));
  const double noise = noise_power(evidence, readings) * to_nats;
  const bool has_a_like = evidence.has_same_format() && !evidence.shows_no_noise();
  if (has_a_like) {
    allowed = path_contrast * noise;
  } else if (evidence.knows_both_formats() && format.has_eight_bits()) {
    allowed =
        path_contrast * noise + std::max(format.budget(), evidence.options.max_kl.value_or(0));
  }
  const double level = evidence.level(alarm_share::each_of_four_signs) / 2;
  const Ratio own = power_of(readings, &Reading::noise);
  const Ratio before = power_of(without_copies(evidence.reference.readings), &Reading::noise);
  // The reference's noise is an estimate too.
  const Ratio spread = own.against(before).exists() ? own.against(before) : own;
  const auto is_over = [&](double chance) {
    return (allowed && nats > *allowed && nats * spread.low(chance) / spread.value() > *allowed) ||
           (dialect_of(evidence.candidate_target).prefills_as_it_decodes &&
            !evidence.shows_no_noise() && drifts_in_decode_alone(evidence, chance));
  };
  Judgement judgement{
      allowed && 2 * readings.size() >= answers.size() ? Verdict::pass : Verdict::measured,
      fmt::format("its decode and its prefill differ by {:.2g} nats, on {} of {} answers", nats,
                  readings.size(), answers.size())};
  if ((allowed && nats > *allowed) || is_over(suggestive)) {
    const auto [cause, advice] = behind_decode_drift(evidence);
    judgement = found(is_over(level), cause,
                      fmt::format("decode disagrees with the server's own prefill by {:.2g} nats, "
                                  "against {:.2g} on {}, {}",
                                  nats, noise, evidence.reference.name, advice));
  }
  judgement.metrics["nats"] = nats;
  if (allowed) {
    judgement.bounds["nats"] = {*allowed, has_a_like
                                              ? "three times the baseline's"
                                              : "three times the baseline's, and an 8-bit budget"};
  }
  return judgement;
}

Judgement judge_known_answers(const DriftEvidence& evidence) {
  std::vector<double> lost;
  std::vector<double> known;
  for (const Reading& reading : evidence.candidate.readings) {
    if (reading.known > 0) {
      lost.push_back(reading.lost);
      known.push_back(reading.known);
    }
  }
  const Ratio share(lost, known);
  if (!share.exists()) {
    return {Verdict::skipped, fmt::format("under two texts that {} copied right were compared",
                                          evidence.reference.name)};
  }
  const KvFormat& format = evidence.candidate.format;
  const KvFormat& before = evidence.reference.format;
  const auto is_narrow = [](const KvFormat& one) { return one.bits > 0 && !one.has_eight_bits(); };
  const bool is_wide = !is_narrow(format) && !is_narrow(before);
  const double most = is_wide ? most_lost_by_eight_bits : most_lost_by_fewer;
  const std::string summary = fmt::format(
      "the right tokens of a copy lose {:.1f}% of their probability", 100 * share.value());
  Judgement judgement{Verdict::pass, summary};
  if (share.value() > most) {
    judgement =
        found(share.low(evidence.level(alarm_share::each_of_four_signs)) > most,
              "lost-recall"_cause, summary + ", so the cache does not give back what it was given");
  }
  const bool may_be_narrow = (format.bits == 0 || before.bits == 0) && !evidence.has_same_format();
  if (is_wide && may_be_narrow && share.value() > most && share.value() <= most_lost_by_fewer) {
    judgement = {Verdict::inconclusive,
                 summary + ", as only a cache of under 8 bits may; declare the kv_dtype of both"};
  }
  judgement.metrics["lost"] = share.value();
  judgement.bounds["lost"] = {
      most, is_wide ? "a cache of 8 bits or more copies all but perfectly"
                    : "four times what a healthy 4-bit cache takes from a small model"};
  return judgement;
}

}  // namespace quantgate::drift
