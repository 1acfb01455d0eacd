#include "gate/drift/evidence.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "suites/drift/coverage.hpp"

namespace quantgate::drift {
namespace {

// BF16 logits between 16 and 32 are 1/8 apart, and each of two servers rounds its own. A server
// whose prefill equals its decode bit for bit has measured no noise, and is allowed this much.
constexpr double least_noise_power = 0.125 * 0.125 / 12;

ReplayedRun replayed_run(const ReferenceAnswers& reference_answers, const ComparedRun& side,
                         const Observations& observations) {
  return replayed_run_of(side, read(reference_answers, read_replay(observations)));
}

size_t whole_rounds(const ReferenceAnswers& reference_answers, const Observations& observations) {
  for (size_t number = 0; number < reference_answers.sets.size(); ++number) {
    if (!observations.contains(set_key(replay_prefix, number))) {
      return reference_answers.sets[number].at(0).round - 1;
    }
  }
  return reference_answers.rounds;
}

bool is_long(const Reading& reading) {
  return reading.passage->rung > 0;
}

}  // namespace

ReplayedRun replayed_run_of(const ComparedRun& side, Readings readings) {
  if (!prefill_reads_cache(side.target)) {
    readings = without_spared_positions(std::move(readings));
  }
  const int64_t broken_lists = broken_lists_in(readings);
  return {side.name, KvFormat(side.target), std::move(readings), side.drift_verdict, broken_lists};
}

std::vector<std::string> DriftEvidence::gaps() const {
  std::vector<std::string> all = gaps_in_replay(candidate.readings, reference.readings);
  for (const std::string& gap : gaps_in_answers(reference.readings)) {
    all.push_back(fmt::format("on {}, {}", reference.name, gap));
  }
  if (const std::optional<Judgement> fault =
          judge_broken_lists(broken_lists_in(reference.readings))) {
    all.push_back(fmt::format("on {}, {}", reference.name, fault->summary));
  }
  return all;
}

const Reading* ReplayedRun::find(const Reading& other) const {
  const auto found = std::ranges::find(readings, other.passage, &Reading::passage);
  return found == readings.end() || found->points.empty() ? nullptr : &*found;
}

bool DriftEvidence::shows_no_noise() const {
  return total(reference.readings, &Reading::noise).power() < least_noise_power / 100;
}

bool DriftEvidence::differs_in(const std::vector<std::string>& settings) const {
  return std::ranges::any_of(settings, [&](const std::string& name) {
    const std::optional<std::string> was = value_of(reference_target, name);
    const std::optional<std::string> is = value_of(candidate_target, name);
    return was && is && was != is;
  });
}

bool DriftEvidence::has_same_format() const {
  if (reference.format.name || candidate.format.name) {
    return reference.format.is(candidate.format);
  }
  const bool both_are_auto = describes(reference_target, "kv_dtype", "auto") &&
                             describes(candidate_target, "kv_dtype", "auto");
  return !differs_in({"mamba_state_dtype"}) &&
         ((both_are_auto && !differs_in({"engine", "version", "model", "model_revision"})) ||
          differs_in({"speculation", "graph_mode", "prefix_caching", "attention_backend"}));
}

DriftEvidence gather(const ReferenceAnswers& reference_answers, const Observations& observations,
                     const RunComparison& comparison) {
  const ComparedRun candidate = read_candidate(observations);
  const ComparedRun& baseline = comparison.baseline;
  const bool baseline_follows = !baseline.observations.under(replay_prefix).empty();
  const Settings& reference = baseline_follows ? reference_answers.target : baseline.target;
  DriftEvidence evidence{
      .options = comparison.options,
      .baseline_name = baseline.name,
      .reference_target = reference,
      .candidate_target = candidate.target,
      .reference = {baseline_follows ? "the reference" : "the baseline", KvFormat(reference),
                    read(reference_answers, reference_answers.replay)},
      .candidate = replayed_run(reference_answers, candidate, observations),
      .rounds_planned = std::max<size_t>(reference_answers.rounds, 1),
      .rounds_done = whole_rounds(reference_answers, observations)};
  std::erase_if(evidence.candidate.readings, [&](const Reading& reading) {
    return reading.passage->round > evidence.rounds_done;
  });
  for (const ComparedRun& control : comparison.controls) {
    evidence.controls.push_back(replayed_run(reference_answers, control, control.observations));
  }
  if (baseline_follows) {
    evidence.baseline = replayed_run(reference_answers, baseline, baseline.observations);
  }
  return evidence;
}

std::vector<double> noise_at(const Readings& readings, const ReplayedRun& noisy,
                             bool with_its_error) {
  std::vector<double> costs(readings.size());
  double least = least_noise_power;
  // Long prompts may be noisier than short ones. They are too few to show that they are less so.
  for (const bool long_ones : {false, true}) {
    const auto is_of_class = [&](const Reading& reading) { return is_long(reading) == long_ones; };
    const double measured = total(only(noisy.readings, is_of_class), &Reading::noise).power();
    Weighed here;
    double weight = 0;
    for (const Reading& reading : only(readings, is_of_class)) {
      here += noisy.find(reading) != nullptr ? noisy.find(reading)->noise : Weighed();
      weight += reading.drift.weight;
    }
    least = std::max(least, measured);
    for (size_t i = 0; i < readings.size(); ++i) {
      const Reading* own = noisy.find(readings[i]);
      if (!is_of_class(readings[i])) {
        continue;
      }
      costs[i] = least * readings[i].drift.weight;
      if (with_its_error && own != nullptr && here.weight > 0) {
        costs[i] += (own->noise.cost - here.power() * own->noise.weight) * weight / here.weight;
      }
    }
  }
  return costs;
}

std::vector<double> costs_of(const Readings& readings) {
  std::vector<double> costs;
  for (const Reading& reading : readings) {
    costs.push_back(reading.drift.cost);
  }
  return costs;
}

std::string with_interval(const Ratio& ratio) {
  const int digits = ratio.value() < 10 ? 2 : 0;
  return fmt::format("{0:.{3}f} (90% interval {1:.{3}f} to {2:.{3}f})", ratio.value(),
                     ratio.low(wrong_pass_chance), ratio.high(wrong_pass_chance), digits);
}

}  // namespace quantgate::drift
