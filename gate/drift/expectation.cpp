#include "gate/drift/expectation.hpp"

#include <fmt/core.h>

#include <numeric>

#include "core/dtypes.hpp"
#include "core/text.hpp"
#include "suites/drift/coverage.hpp"

namespace quantgate::drift {
namespace {

using Basis = Expectation::Basis;

// A reread shares its prompt's cache with the replay, and a knob may disturb that too.
constexpr double noise_allowance = 2;

// Nearer the noise than this, what a control has above it is mostly error, which the scaling rule
// multiplies.
constexpr double least_control_height = 2;

// A control that no bound rests on may differ in a knob, or in whether it lists logprobs.
constexpr double cap_allowance = 2;

double sum_of(const std::vector<double>& options) {
  return std::accumulate(options.begin(), options.end(), 0.0);
}

// What its costs may be, over the KL of whole lists. A margin counts the near ties, and a model
// that is often unsure has more of those than its KL tells. A short list hides what moves in the
// tail.
double skew_of(const ReplayedRun& replayed_run) {
  constexpr double of_margins = 1.5;
  constexpr double of_short_lists = 0.75;
  Weighed skew;
  for (const Reading& reading : replayed_run.readings) {
    for (const Point& point : reading.points) {
      const double of_list = point.has_short_list ? of_short_lists : 1;
      skew += {point.weight * (point.listed ? of_list : of_margins), point.weight};
    }
  }
  return skew.weight > 0 ? skew.power() : 1;
}

Expectation from_budget(const DriftEvidence& evidence, double nats, double noises) {
  return {.basis = Basis::budget,
          .readings = without_copies(evidence.candidate.readings),
          .costs = [&evidence, nats, noises](const Readings& readings, bool with_its_error) {
            // It is shared out by weight, as a healthy cost would be.
            const Readings all = without_copies(evidence.candidate.readings);
            const double power =
                nats * static_cast<double>(tokens_in(all)) / total(all, &Reading::drift).weight;
            std::vector<double> costs = noise_at(readings, evidence.reference, with_its_error);
            for (size_t i = 0; i < costs.size(); ++i) {
              costs[i] = noises * costs[i] + power * readings[i].drift.weight;
            }
            return costs;
          }};
}

Expectation from_noise(const DriftEvidence& evidence) {
  return {Basis::noise,
          fmt::format("{}'s own noise", evidence.reference.name),
          fmt::format("{:g} times the drift between {}'s own decode and prefill", noise_allowance,
                      evidence.reference.name),
          noise_allowance,
          without_copies(evidence.candidate.readings),
          [&evidence](const Readings& readings, bool with_its_error) {
            return noise_at(readings, evidence.reference, with_its_error);
          }};
}

// What a control has above the noise, times `growth`, on top of the noise.
Expectation from_control(const DriftEvidence& evidence, const ReplayedRun& control, double growth) {
  // A quantized cache is noisier, and that is part of its cost. So the finer one has the floor.
  const ReplayedRun& finer = control.format.error < evidence.reference.format.error && growth != 1
                                 ? control
                                 : evidence.reference;
  return {
      .basis = Basis::control,
      .source = "--max-ratio, over ",
      .most = evidence.options.max_ratio,
      .readings = only(without_copies(evidence.candidate.readings),
                       [&](const Reading& reading) { return control.find(reading) != nullptr; }),
      .costs = [&control, &finer, growth](const Readings& readings, bool with_its_error) {
        std::vector<double> costs = noise_at(readings, finer, with_its_error);
        for (size_t i = 0; i < costs.size(); ++i) {
          const double seen = control.find(readings[i])->drift.power() * readings[i].drift.weight;
          const double above = seen - costs[i];
          costs[i] += growth * (with_its_error ? above : std::max(above, 0.0));
        }
        return costs;
      }};
}

class Chooser {
 public:
  explicit Chooser(const DriftEvidence& evidence)
      : evidence_(evidence), from_(evidence.reference.format), to_(evidence.candidate.format) {}

  std::optional<Expectation> by_same_format(const ReplayedRun& control) {
    if (!control.format.is(to_) || !is_sound(control)) {
      return std::nullopt;
    }
    Expectation expected = use(control, 1);
    expected.what = fmt::format("that of {}, which is {} too", control.name, to_.shown());
    expected.source += "the drift of a trusted run of the same format";
    return expected;
  }

  // A healthy candidate drifts no more than a cache of its own format, or of a coarser one.
  std::optional<Expectation> as_a_cap(const ReplayedRun& control) {
    const bool is_coarser = to_.error && control.format.error > to_.error &&
                            control.format.error > from_.error && to_.narrow_state.empty();
    if (!is_coarser && !(to_.name && control.format.is(to_))) {
      return reject(control, fmt::format("it is {}, which says nothing of what {} costs",
                                         control.format.shown(), to_.shown()));
    }
    if (!is_sound(control)) {
      return std::nullopt;
    }
    Expectation expected = use(control, 1);
    expected.basis = Basis::cap;
    expected.what = fmt::format("that of {} ({})", control.name, control.format.shown());
    expected.source += "the drift of a control that has no more bits";
    if (!evidence_.options.demands_ratio) {
      const Readings own = without_copies(control.readings);
      const double noise = sum_of(noise_at(own, evidence_.reference, false));
      expected.most *= cap_allowance * std::max(1.0, noise / sum_of(costs_of(own)));
      expected.source += ", doubled, and more if that is under the noise";
    }
    return expected;
  }

  // Rounding errors are independent, so two formats lie the sum of their squares apart.
  std::optional<Expectation> by_law(const ReplayedRun& control) {
    if (control.format.is(to_)) {
      return std::nullopt;
    }
    if (!to_.error || !from_.error) {
      return reject(control, fmt::format("the scaling rule does not know {}",
                                         (to_.error ? from_ : to_).shown()));
    }
    if (!control.format.name || !control.format.error || control.format.is(from_) ||
        *control.format.error > *to_.error) {
      return reject(control,
                    fmt::format("it is {}, and must have more bits than {} and differ from {}",
                                control.format.shown(), to_.shown(), from_.shown()));
    }
    // The scaling rule is of one set of layers in three formats.
    const bool has_the_same_layers =
        control.format.other_layers == to_.other_layers && !find_dtype(*to_.name)->differs_by_layer;
    if (control.format.narrow_state != to_.narrow_state || from_.narrow_state != to_.narrow_state ||
        !from_.other_layers.empty() ||
        !(has_the_same_layers || control.format.other_layers.empty())) {
      return reject(control, fmt::format("it is {}, which quantizes other parts than {} does",
                                         control.format.shown(), to_.shown()));
    }
    if (!is_sound(control)) {
      return std::nullopt;
    }
    const auto apart = [&](double error) { return error * error + *from_.error * *from_.error; };
    const double growth = apart(*to_.error) / apart(*control.format.error);
    const Readings own = without_copies(control.readings);
    const ReplayedRun& finer = control.format.error < from_.error ? control : evidence_.reference;
    if (sum_of(costs_of(own)) < least_control_height * sum_of(noise_at(own, finer, false))) {
      return reject(control, "it drifts too little above the noise to predict from");
    }
    Expectation expected = use(control, growth);
    expected.why_only_a_veto = "such a prediction can be high enough to hide a swizzled cache";
    expected.what =
        fmt::format("what {} ({}) predicts for {}", control.name, control.format.shown(),
                    has_the_same_layers ? to_.shown() : "its coarsest format in every layer");
    expected.source += fmt::format(
        "the noise plus {:.1f} times the control's drift above it, by the squares of the formats' "
        "rounding errors",
        growth);
    return expected;
  }

  Expectation none() const {
    Expectation expected{.readings = without_copies(evidence_.candidate.readings)};
    std::vector<std::string> objections;
    objections.reserve(objections_.size());
    for (const auto& [name, why] : objections_) {
      objections.push_back(why);
    }
    expected.what = fmt::format(
        "{}; {}",
        objections.empty() ? "no control says what it should cost" : join(objections, "; "),
        ways_to_a_pass);
    return expected;
  }

  std::vector<std::string> unused() const {
    std::vector<std::string> reasons;
    for (const ReplayedRun& control : evidence_.controls) {
      if (&control == used_) {
        continue;
      }
      reasons.push_back(objections_.contains(control.name)
                            ? objections_.at(control.name)
                            : fmt::format("{} was not used, since {} came first", control.name,
                                          used_ != nullptr ? used_->name : "--max-kl"));
    }
    return reasons;
  }

 private:
  Expectation use(const ReplayedRun& control, double growth) {
    used_ = &control;
    Expectation expected = from_control(evidence_, control, growth);
    expected.skew = skew_of(evidence_.candidate) / skew_of(control);
    return expected;
  }

  std::nullopt_t reject(const ReplayedRun& control, const std::string& why) {
    objections_.try_emplace(control.name,
                            fmt::format("{} is no control, since {}", control.name, why));
    return std::nullopt;
  }

  // A faulty control would excuse a faulty candidate.
  bool is_sound(const ReplayedRun& control) {
    if (control.verdict < Verdict::measured || control.verdict > Verdict::pass) {
      reject(control, fmt::format("its own drift is no pass ({})", name_of(control.verdict)));
      return false;
    }
    // Its verdict may be that of an earlier judge.
    const std::vector<std::string> gaps =
        gaps_in_replay(control.readings, evidence_.reference.readings);
    if (const std::optional<Judgement> fault = judge_broken_lists(control.broken_lists);
        fault || !gaps.empty()) {
      reject(control, fault ? fault->summary : gaps.front());
      return false;
    }
    if (total(without_copies(control.readings), &Reading::drift).cost == 0) {
      reject(control, "it does not drift at all");
      return false;
    }
    return true;
  }

  const DriftEvidence& evidence_;
  const KvFormat& from_;
  const KvFormat& to_;
  std::map<std::string, std::string> objections_;  // by control
  const ReplayedRun* used_ = nullptr;
};

Expectation first_that_applies(const DriftEvidence& evidence, Chooser& chooser) {
  const KvFormat& from = evidence.reference.format;
  const KvFormat& to = evidence.candidate.format;
  if (evidence.options.max_kl) {
    Expectation expected = from_budget(evidence, *evidence.options.max_kl, 0);
    expected.what = "the budget";
    expected.source = "--max-kl";
    return expected;
  }
  if (evidence.has_same_format() || !evidence.knows_both_formats()) {
    return from_noise(evidence);
  }
  // An 8-bit cache has a budget of its own, unless a run of its format vouches for it.
  const bool is_wide = from.has_eight_bits() && to.has_eight_bits();
  for (const auto way : {&Chooser::by_same_format, &Chooser::by_law}) {
    for (const ReplayedRun& control : evidence.controls) {
      const bool applies =
          !is_wide || way == &Chooser::by_same_format || to.budget() > eight_bit_budget;
      if (auto expected = applies ? (chooser.*way)(control) : std::nullopt) {
        return *expected;
      }
    }
  }
  if (is_wide) {
    const double budget = std::max(from.budget(), to.budget());
    Expectation expected = from_budget(evidence, budget, noise_allowance);
    expected.what = "the budget of an 8-bit cache";
    expected.why_only_a_veto = "that budget has room for a mild fault, such as K scaled by 0.9";
    expected.source =
        fmt::format("{:.2g} nats, and twice the noise; --max-kl sets another", budget);
    return expected;
  }
  const std::optional<Expectation> as_before =
      evidence.baseline ? chooser.by_same_format(*evidence.baseline) : std::nullopt;
  return as_before ? *as_before : chooser.none();
}

}  // namespace

Expectations expect(const DriftEvidence& evidence) {
  Chooser chooser(evidence);
  Expectations all{first_that_applies(evidence, chooser)};
  const bool needs_none = all.first.basis == Basis::noise || all.first.basis == Basis::budget;
  all.first.skew = needs_none ? skew_of(evidence.candidate) : all.first.skew;
  // --max-kl takes the place of any bound but one that is given beside it.
  if (needs_none && (!evidence.options.max_kl || evidence.options.demands_ratio)) {
    for (const ReplayedRun& control : evidence.controls) {
      all.second = all.second ? all.second : chooser.as_a_cap(control);
    }
  }
  if (all.first.basis != Basis::none) {
    all.unused = chooser.unused();
  }
  return all;
}

}  // namespace quantgate::drift
