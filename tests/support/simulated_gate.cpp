#include "tests/support/simulated_gate.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/random.hpp"
#include "gate/compare/paired.hpp"
#include "gate/compare/rates.hpp"
#include "gate/drift/checks.hpp"

namespace quantgate::test {
namespace {

using namespace drift;

constexpr size_t rounds = 4;
constexpr double arms = 2;

// Costs for each unit of weight, as the small model has them.
constexpr double f16_noise = 0.006;
constexpr double fp8_drift = 0.018;

KvFormat format_of(const char* name) {
  return KvFormat(Settings{{"kv_dtype", {name}}});
}

class Simulation {
 public:
  explicit Simulation(uint64_t seed) : random_(seed, "gate") {
    for (size_t round = 1; round <= rounds; ++round) {
      for (size_t i = 0; i < (round <= 2 ? 18 : 12); ++i) {
        const int64_t rung = i < 12 ? 0 : 512 << (i - 12) / 3 * 2;
        passages_.push_back({.round = round,
                             .rung = rung,
                             .cold = rung == 0 || i % 3 == 0,
                             .loaded = i / 4 == 2,
                             .prompt_tokens = rung + 40 + static_cast<int64_t>(random_.below(40))});
        std::vector<double>& weights = weights_.emplace_back(passages_.back().answer_tokens());
        std::ranges::generate(weights,
                              [&] { return 0.01 + 0.9 * std::pow(random_.uniform(), 1.5); });
        sensitivities_.push_back(lognormal(0.4));
      }
    }
    reference_ = follow("f16", 0, f16_noise);
  }

  ReplayedRun follow(const char* format, double power, double own_noise) {
    ReplayedRun replayed_run{format, format_of(format)};
    for (size_t i = 0; i < passages_.size(); ++i) {
      Reading& reading = replayed_run.readings.emplace_back(Reading{&passages_[i]});
      const double scale = sensitivities_[i] * lognormal(0.15);
      const size_t reread_from = weights_[i].size() * 2 / 3;
      for (const double weight : weights_[i]) {
        const size_t position = reading.points.size();
        reading.points.push_back({cost(scale * power, weight),
                                  passages_[i].prompt_tokens + static_cast<int64_t>(position), 0,
                                  true, true, true});
        reading.drift += reading.points.back();
        reading.noise += position >= reread_from ? cost(scale * own_noise, weight) : Weighed();
      }
      reading.by_decode = reading.points[reread_from];
      reading.by_prefill = cost(scale * power, reading.by_decode.weight);
      reading.known = i % 4 == 0 ? 24 : 0;
      reading.lost = std::min(reading.known * cost(power, 0.3).cost, reading.known);
    }
    return replayed_run;
  }

  // Looks after each round, as a live run does.
  Verdict judge(const ReplayedRun& candidate, const std::vector<ReplayedRun>& controls) {
    DriftEvidence evidence{.options = {.false_alarms = CompareOptions().false_alarms / arms},
                           .candidate_target = {{"engine", {"llama.cpp"}}},
                           .reference = *reference_,
                           .candidate = candidate,
                           .controls = controls,
                           .rounds_planned = rounds};
    Verdict worst = Verdict::skipped;
    while (worst != Verdict::fail && evidence.rounds_done++ < rounds) {
      evidence.candidate.readings = only(candidate.readings, [&](const Reading& reading) {
        return reading.passage->round <= evidence.rounds_done;
      });
      worst = Verdict::skipped;
      for (const auto& [id, judgement] : judge_drift(evidence)) {
        worst = std::max(worst, judgement.verdict);
      }
    }
    return std::max(worst, judge_outcomes(evidence.options));
  }

 private:
  double lognormal(double sigma) { return std::exp(sigma * random_.normal() - sigma * sigma / 2); }

  Weighed cost(double power, double weight) {
    const double draw = -std::log(1 - random_.uniform());
    return {power * weight * draw * lognormal(0.7), weight};
  }

  Pairing pairs(size_t count, double flipping) {
    Pairing pairing{.unbroken = count};
    for (size_t i = 0; i < count; ++i) {
      const double draw = random_.uniform();
      pairing.pairs.push_back({std::to_string(i * 8 / count), "", draw < flipping ? 0.0 : 1.0,
                               draw > 1 - flipping ? 0.0 : 1.0});
    }
    return pairing;
  }

  Rates rates(size_t count, double sigma) {
    Rates drawn;
    while (drawn.baseline.size() < count) {
      const double before = lognormal(sigma);
      drawn.add(before, lognormal(sigma));
    }
    return drawn;
  }

  Verdict judge_outcomes(const CompareOptions& options) {
    const double all = options.false_alarms;
    Judgement speed{Verdict::measured};
    for (const char* what : {"decode", "prefill"}) {
      hold_to_margin(speed, what, rates(5, 0.08), options.speed_margin,
                     alarm_share::speed * all / 2);
    }
    hold_to_margin(speed, "acceptance", rates(3, 0.08), 0.25, alarm_share::acceptance * all);
    return std::max({speed.verdict,
                     judge_pairs(pairs(150, 7.0 / 150), 0.05, alarm_share::packs * all).verdict,
                     judge_pairs(pairs(30, 0.1), 0.05, alarm_share::needles * all).verdict,
                     judge_pairs(pairs(100, 0.05), 0, alarm_share::loops * all).verdict});
  }

  Random random_;
  std::vector<Passage> passages_;
  std::vector<std::vector<double>> weights_;
  std::vector<double> sensitivities_;  // which every arm shares
  std::optional<ReplayedRun> reference_;
};

// Most scenarios are all but sure to go one way, and both sides have the same chance at each.
Pairing draw_pairs(Random& random, size_t checks) {
  const size_t count = random.pick(std::array<size_t, 4>{15, 40, 150, 600});
  const size_t repeats = random.pick(std::array<size_t, 3>{1, 1, 3});
  const double unsure = random.pick(std::array{0.05, 0.2, 0.6});
  Pairing pairing{.unbroken = count};
  for (size_t i = 0; i < count; ++i) {
    const double chance = random.uniform() < unsure ? random.uniform() : 1;
    const auto share = [&] {
      double passed = 0;
      for (size_t repeat = 0; repeat < repeats; ++repeat) {
        passed += random.uniform() < chance ? 1 : 0;
      }
      return passed / static_cast<double>(repeats);
    };
    pairing.pairs.push_back({std::to_string(i * checks / count), "", share(), share()});
  }
  return pairing;
}

Verdict judge_drawn_rates(Random& random, size_t count, double level) {
  constexpr double margin = 0.25;
  const double sigma = random.pick(std::array{0.02, 0.08, 0.25});
  Rates rates;
  while (rates.baseline.size() < count) {
    const double before = std::exp(sigma * random.normal());
    rates.add(before, (1 - margin) * std::exp(sigma * random.normal()));
  }
  Judgement judgement{Verdict::measured};
  return hold_to_margin(judgement, "rate", rates, margin, level);
}

}  // namespace

std::map<std::string, Verdict> simulate_outcomes(uint64_t seed) {
  Random random(seed, "outcomes");
  const double all = CompareOptions().false_alarms;
  const Verdict decode = judge_drawn_rates(random, 5, alarm_share::speed * all / 2);
  const Verdict prefill = judge_drawn_rates(random, 5, alarm_share::speed * all / 2);
  return {{"packs", judge_pairs(draw_pairs(random, 8), 0.05, alarm_share::packs * all).verdict},
          {"needles", judge_pairs(draw_pairs(random, 2), 0.05, alarm_share::needles * all).verdict},
          {"loops", judge_pairs(draw_pairs(random, 12), 0, alarm_share::loops * all).verdict},
          {"speed", std::max(decode, prefill)},
          {"acceptance", judge_drawn_rates(random, 3, alarm_share::acceptance * all)}};
}

Verdict simulate_gate(uint64_t seed, double true_ratio) {
  Simulation simulation(seed);
  const double growth = std::pow(*format_of("nvfp4").error / *format_of("fp8").error, 2);
  const double healthy = f16_noise + growth * (fp8_drift - f16_noise);
  ReplayedRun control = simulation.follow("nvfp4", healthy, healthy / 2);
  control.verdict = Verdict::measured;
  const double power = true_ratio * healthy;
  const Verdict lossy = simulation.judge(simulation.follow("nvfp4", power, power / 2), {control});
  const Verdict lossless =
      simulation.judge(simulation.follow("f16", 1.2 * f16_noise, f16_noise), {});
  return std::max(lossy, lossless);
}

}  // namespace quantgate::test
