#include "suites/reference_model/diagnosis.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"

namespace quantgate::reference_model {
namespace {

// Any damage resembles each fault a little, so a name must explain this much of the excess.
constexpr double least_explained = 0.35;
constexpr double least_t = 4;
constexpr double least_lead = 2;

// A faulty twin tells nothing unless it has this share more distance, and keeps this much.
constexpr double least_excess = 0.15;
constexpr double least_survival = 0.15;

// A replay is kept over a simpler one if it explains this many times as much.
constexpr double least_gain = 1.1;

// Of the leader's: what another must explain to be searched, or to be named beside it.
constexpr double worth_searching = 0.4;
constexpr double worth_naming = 0.3;
constexpr size_t most_searched = 3;
constexpr int64_t layer_groups = 4;

// A fault of which this much is there is taken to be whole.
constexpr double good_part = 0.4;

double strength(const Suspect& suspect) {
  const bool is_possible = suspect.replay.mechanism.is_a_factor() || suspect.share.value > 0;
  return is_possible ? suspect.share.explained() : 0;
}

double size_for(const Suspect& suspect, double times) {
  const double size = std::round(100 * times * suspect.replay.size * suspect.share.value) / 100;
  if (suspect.replay.mechanism.is_a_factor()) {
    return std::clamp(size, -4.0, 4.0);
  }
  return size > good_part || suspect.replay.mechanism.is_indivisible ? 1 : size;
}

// A little of some faults looks like any damage, and no kernel has a little of those.
bool can_exist(const Suspect& suspect) {
  return !suspect.replay.mechanism.is_indivisible ||
         (suspect.replay.size == 1 && suspect.share.value > good_part);
}

Suspect better(const Suspect& simple, const std::optional<Suspect>& other, double gain) {
  return other && strength(*other) > gain * strength(simple) ? *other : simple;
}

class Search {
 public:
  Search(const Sample& sample, const Plan& plan, const FirstLook& look,
         const ScoredTokens& positions, Wanted& wanted)
      : fit(sample, positions, look.draws),
        sample_(sample),
        plan_(plan),
        look_(look),
        positions_(positions),
        wanted_(wanted) {}

  // None until it has run.
  std::optional<Suspect> tried(const FaultReplay& replay) {
    return wanted_.has(plan_.replay(replay, look_.twin), positions_)
               ? std::optional(Suspect{replay, fit.alone(replay.name())})
               : std::nullopt;
  }

  // Where it acts, and then at its own size, since a large fault is not a small one scaled up.
  Suspect sharpened(Suspect suspect) {
    const FaultReplay usual = suspect.replay;
    const std::string& step = usual.mechanism.step;
    const size_t waiting = wanted_.passes.size();
    if (step == "attention") {
      suspect = better(suspect, tried({usual.mechanism, usual.size, {}, true}), least_gain);
    }
    std::optional<Suspect> narrowed;
    if (step != "rope" && step != "position" && plan_.layers > 1) {
      const double sign = usual.mechanism.is_a_factor() ? suspect.share.value : 1;
      if (const std::vector<int64_t> layers = layers_of(usual, sign); !layers.empty()) {
        narrowed = tried({usual.mechanism, usual.size, layers, suspect.replay.in_decode_only});
      }
    }
    if (wanted_.passes.size() > waiting) {
      return suspect;
    }
    // Noise can pick out layers, so the fault in all of them is tried at its size too.
    Suspect everywhere = at_its_size(suspect);
    if (!narrowed || strength(*narrowed) < least_gain * strength(suspect)) {
      return everywhere;
    }
    return better(everywhere, at_its_size(*narrowed), can_exist(everywhere) ? least_gain : 0);
  }

  // Coarse rounding scrambles much of what a fault does, so that even the right fingerprint
  // explains only part of the excess. A twin with that fault shows how much is left.
  struct Survival {
    double of_the_size = 1;
    double of_the_excess = 1;
  };
  Survival survival_of(const Suspect& suspect) {
    FaultReplay strong = suspect.replay;
    strong.size = size_for(suspect, 2);
    const PassSpec pass = plan_.faulty_twin(strong, look_.twin);
    if (!look_.twin.is_coarse || !wanted_.passes.empty() || !wanted_.has(pass, positions_)) {
      return {};
    }
    const double twin = Distances(sample_, positions_, look_.draws).twin;
    const double excess = Distances(sample_, positions_, {pass.name}).twin - twin;
    const Share share =
        FingerprintFit(sample_, positions_, look_.draws, pass.name).alone(suspect.replay.name());
    const double of_the_size = share.value * suspect.replay.size / strong.size;
    if (excess < least_excess * twin || !(of_the_size > least_survival)) {
      return {};
    }
    return {std::min(of_the_size, 1.0),
            std::clamp(share.explained() / excess, least_survival, 1.0)};
  }

  FingerprintFit fit;

 private:
  // A whole fault may be too unlike a little of it for its size to be told, so it is tried too.
  Suspect at_its_size(const Suspect& suspect) {
    const KnownFault& mechanism = suspect.replay.mechanism;
    const double estimate = size_for(suspect, 1);
    Suspect best = suspect;
    for (const double size : {estimate, mechanism.is_a_factor() ? estimate : 1}) {
      FaultReplay sized = suspect.replay;
      sized.size = size;
      best =
          better(best, size == 0 ? std::nullopt : tried(sized), mechanism.is_indivisible ? 0 : 1);
    }
    return best;
  }

  // The layers of those groups that carry the fault. Empty until the groups have run.
  std::set<int64_t> layers_by(bool by_depth, const FaultReplay& usual, double sign) {
    std::vector<FaultReplay> groups(std::min(layer_groups, plan_.layers), usual);
    for (int64_t layer = 0; layer < plan_.layers; ++layer) {
      const int64_t count = std::ssize(groups);
      groups[by_depth ? layer * count / plan_.layers : layer % count].layers.push_back(layer);
    }
    std::vector<Fingerprint> prints;
    for (FaultReplay& group : groups) {
      group.size = std::copysign(std::min(2 * std::abs(usual.size), 1.0), usual.size * sign);
      if (tried(group)) {
        prints.push_back({group.name()});
      }
    }
    if (prints.size() < groups.size()) {
      return {};
    }
    const std::vector<Share> shares = fit.together(prints);
    const double top = std::ranges::max(shares, {}, &Share::explained).value;
    std::set<int64_t> layers;
    for (size_t i = 0; i < groups.size(); ++i) {
      if (shares[i].value > top / 3 && shares[i].t() > 1.5) {
        layers.insert(groups[i].layers.begin(), groups[i].layers.end());
      }
    }
    return layers;
  }

  // Each quarter of the depth is replayed, and every fourth layer from each start. A layer is kept
  // if both of its groups carry the fault. Empty if all or none are.
  std::vector<int64_t> layers_of(const FaultReplay& usual, double sign) {
    std::vector<int64_t> kept;
    std::ranges::set_intersection(layers_by(true, usual, sign), layers_by(false, usual, sign),
                                  std::back_inserter(kept));
    return std::ssize(kept) < plan_.layers ? kept : std::vector<int64_t>();
  }

  const Sample& sample_;
  const Plan& plan_;
  const FirstLook& look_;
  const ScoredTokens& positions_;
  Wanted& wanted_;
};

void keep_the_best_of_each_cause(std::vector<Suspect>& suspects) {
  std::ranges::stable_sort(suspects, std::greater(), strength);
  std::set<std::string> seen;
  std::erase_if(suspects, [&](const Suspect& one) {
    return !seen.insert(one.replay.mechanism.cause).second;
  });
}

std::string describe_layers(const std::vector<int64_t>& layers) {
  if (layers.size() > 2 && layers.back() - layers.front() + 1 == std::ssize(layers)) {
    return fmt::format("layers {} to {}", layers.front(), layers.back());
  }
  return fmt::format("layer{} {}", layers.size() == 1 ? "" : "s", fmt::join(layers, ", "));
}

}  // namespace

std::string describe(const KnownFault& mechanism, double size) {
  if (mechanism.is_a_factor()) {
    return replace_all(mechanism.what, "{}", fmt::format("{:.3g}", std::exp(size)));
  }
  return size > 0.75
             ? mechanism.what
             : fmt::format("{} (at {:.0f}% of its full effect)", mechanism.what, 100 * size);
}

std::string Suspect::describe() const {
  return reference_model::describe(replay.mechanism, replay.size * share.value / surviving) +
         (replay.in_decode_only ? ", in decode" : "") +
         (replay.layers.empty() ? "" : ", most likely in " + describe_layers(replay.layers));
}

std::vector<FingerprintRow> rows_of(const std::vector<Trace>& traces) {
  std::vector<FingerprintRow> rows;
  std::ranges::transform(traces, std::back_inserter(rows), [](const Trace& one) {
    return FingerprintRow{one.mechanism.cause, one.share.value, one.share.error,
                          one.share.explained()};
  });
  return rows;
}

Diagnosis::Diagnosis(const Sample& sample, const Plan& plan, const FirstLook& look,
                     Wanted& wanted) {
  for (const SamplePart& one : look.parts) {
    if (one.is_alone && (part == nullptr || one.distances.tokens < part->distances.tokens)) {
      part = &one;
    }
  }
  const ScoredTokens& positions = part != nullptr ? part->positions : look.near;
  Search search(sample, plan, look, positions, wanted);
  std::vector<Suspect> suspects;
  for (const KnownFault& mechanism : plan.mechanisms_for(look.twin)) {
    if (const std::optional<Suspect> suspect = search.tried({mechanism, mechanism.size})) {
      suspects.push_back(*suspect);
    }
  }
  if (suspects.empty()) {
    return;
  }
  keep_the_best_of_each_cause(suspects);
  const double leading = strength(suspects.front());
  const bool has_tried_all = wanted.passes.empty();
  for (size_t i = 0; has_tried_all && i < std::min(most_searched, suspects.size()); ++i) {
    if (strength(suspects[i]) > worth_searching * leading) {
      suspects[i] = search.sharpened(suspects[i]);
    }
  }
  std::erase_if(suspects, std::not_fn(can_exist));
  if (suspects.empty()) {
    return;
  }
  keep_the_best_of_each_cause(suspects);

  best = suspects.front();
  std::vector<Fingerprint> prints;
  std::ranges::transform(suspects, std::back_inserter(prints), [](const Suspect& one) {
    return Fingerprint{one.replay.name(), one.replay.mechanism.is_a_factor()};
  });
  const std::vector<Share> shares = search.fit.together(prints);
  const Distances distances(sample, positions, look.draws);
  const Search::Survival survival = search.survival_of(*best);
  const double explained = strength(*best) / survival.of_the_excess;
  explained_share = explained / std::max({distances.server - distances.twin, explained, 1e-9});
  best->surviving = survival.of_the_size;
  is_named = explained_share > least_explained && std::abs(best->share.t()) > least_t;
  rivals = best->replay.mechanism.same_as;
  for (size_t i = 0; i < suspects.size(); ++i) {
    const std::string& cause = suspects[i].replay.mechanism.cause;
    const bool is_rival = i > 0 && strength(suspects[i]) > strength(*best) / 2 &&
                          search.fit.lead(prints[0].pass, prints[i].pass) < least_lead;
    const bool is_further = i > 0 && !is_rival && std::abs(shares[i].t()) > least_t &&
                            shares[i].explained() > worth_naming * strength(*best);
    if (is_rival) {
      rivals.push_back(cause);
    } else if (is_further) {
      further.push_back({suspects[i].replay, shares[i]});
    }
    rows.push_back({cause, shares[i].value, shares[i].error, shares[i].explained(),
                    is_named && (i == 0 || is_rival)});
  }
}

}  // namespace quantgate::reference_model
