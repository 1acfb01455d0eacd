#include "suites/reference_model/first_look.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/causes.hpp"

namespace quantgate::reference_model {
namespace {

// Five looks at the whole and at five parts stay within 0.3% together.
constexpr double false_alarm_tail = 1e-4;

// All prompts have one first token, whose rounding shifts every other a little the same way.
// A fingerprint must therefore have a size as well as a t value.
constexpr double least_t = 5;
constexpr double least_distance = 0.002;
constexpr double least_share_of_twin = 0.015;

// The swizzle in every fourth layer explains only 2.3% of a twin with 4-bit activations.
constexpr double mild_distance = 0.003;
constexpr double mild_share_of_twin = 0.02;
constexpr size_t least_tokens = 256;

struct Condition {
  const char* where;
  std::string_view cause;
  bool (*holds)(const ScoredToken&);
};

constexpr auto conditions = std::to_array<Condition>(
    {{"after the long prompt", "length-step"_cause,
      [](const ScoredToken& p) { return p.answer->is_far; }},
     {"after a cached prefix", "prefix-cache"_cause,
      [](const ScoredToken& p) {
        return p.answer->resumed_at > 0 && p.step >= p.answer->resumed_at;
      }},
     {"under load", "under-load"_cause, [](const ScoredToken& p) { return p.answer->is_loaded; }},
     {"past 256 tokens", "length-step"_cause,
      [](const ScoredToken& p) { return p.answer->prompt_ids.size() + p.step >= 256; }},
     {"with one request at a time", "",
      [](const ScoredToken& p) { return !p.answer->is_loaded; }}});

std::vector<SamplePart> parts_of(const Sample& sample, const std::vector<std::string>& draws) {
  std::vector<SamplePart> parts;
  for (const Condition& condition : conditions) {
    const ScoredTokens positions = sample.where(condition.holds);
    const Distances own(sample, positions, draws);
    const Distances rest(sample, sample.where(std::not_fn(condition.holds)), draws);
    if (own.blocks >= 3 && rest.blocks >= 3) {
      const bool is_over = own.low(false_alarm_tail) > ratio_bound && own.ratio > part_bound;
      parts.push_back({condition.where, condition.cause, positions, own, is_over,
                       is_over && rest.ratio < ratio_bound});
    }
  }
  return parts;
}

std::vector<std::string> names_of_draws(const Plan& plan, const Twin& twin) {
  std::vector<std::string> names;
  std::ranges::transform(plan.draws(twin), std::back_inserter(names), &PassSpec::name);
  return names;
}

FaultReplay usual(const KnownFault& mechanism) {
  return {mechanism, mechanism.size};
}

// Notes all that is missing at once, so that the passes share each layer's load.
bool has_twins(const Sample& sample, const Plan& plan, Wanted& wanted) {
  std::vector<const ServedAnswer*> all;
  std::vector<const ServedAnswer*> near;
  for (const ServedAnswer& answer : sample.answers.sure) {
    all.push_back(&answer);
    near.insert(near.end(), answer.is_far ? 0 : 1, &answer);
  }
  bool has_all = wanted.has(plan.plain(reference_pass), all);
  for (const Twin& twin : plan.twins.candidates) {
    for (const PassSpec& draw : plan.draws(twin)) {
      has_all = wanted.has(draw, all) && has_all;
    }
  }
  if (const Twin& twin = plan.twins.candidates.front(); plan.twins.candidates.size() == 1) {
    for (const KnownFault& mechanism : plan.mechanisms_for(twin)) {
      if (!mechanism.is_gross) {
        wanted.has(plan.replay(usual(mechanism), twin), near);
      }
    }
    if (twin.has_global_scales) {
      std::erase_if(near, [](const ServedAnswer* one) { return !one->name.starts_with("0."); });
      wanted.has(with_fitting_scales(twin), near);
    }
  }
  return has_all;
}

}  // namespace

bool Wanted::has(const PassSpec& pass, const std::vector<const ServedAnswer*>& answers) {
  std::vector<const ServedAnswer*> lacking;
  std::ranges::copy_if(answers, std::back_inserter(lacking),
                       [&](const ServedAnswer* one) { return !sample_.has_run(pass.name, *one); });
  if (!lacking.empty() &&
      std::ranges::none_of(passes, [&](const auto& one) { return one.first.name == pass.name; })) {
    passes.emplace_back(pass, lacking);
  }
  return lacking.empty();
}

bool Wanted::has(const PassSpec& pass, const ScoredTokens& positions) {
  std::vector<const ServedAnswer*> answers;
  for (const ScoredToken* position : positions) {
    if (answers.empty() || answers.back() != position->answer) {
      answers.push_back(position->answer);
    }
  }
  return has(pass, answers);
}

double Trace::most() const {
  return (mechanism.is_a_factor() ? std::abs(share.value) : std::max(share.value, 0.0)) +
         2 * share.error;
}

std::optional<FirstLook> FirstLook::take(const Sample& sample, const Plan& plan, Wanted& wanted) {
  if (!has_twins(sample, plan, wanted)) {
    return std::nullopt;
  }
  const auto misfit = [&](const Twin& one) {
    return std::abs(std::log(Distances(sample, sample.where(), names_of_draws(plan, one)).ratio));
  };
  const Twin twin = std::ranges::min(plan.twins.candidates, {}, misfit);
  const std::vector<std::string> draws = names_of_draws(plan, twin);
  FirstLook look{twin, draws,
                 sample.where([](const ScoredToken& one) { return !one.answer->is_far; }),
                 Distances(sample, sample.where(), draws)};
  look.is_over = look.whole.low(false_alarm_tail) > ratio_bound;
  look.parts = parts_of(sample, draws);
  const FingerprintFit fit(sample, look.near, draws);
  for (const KnownFault& mechanism : plan.mechanisms_for(twin)) {
    if (mechanism.is_gross || !wanted.has(plan.replay(usual(mechanism), twin), look.near)) {
      continue;
    }
    Trace trace{mechanism, fit.alone(usual(mechanism).name())};
    const double t = mechanism.is_a_factor() ? std::abs(trace.share.t()) : trace.share.t();
    trace.is_shown =
        t > least_t &&
        trace.share.explained() > std::max(least_distance, least_share_of_twin * look.whole.twin);
    trace.is_ruled_out = trace.share.distance_at(trace.most()) < look.mild();
    look.traces.push_back(trace);
  }
  return look;
}

double FirstLook::mild() const {
  return std::max(mild_distance, mild_share_of_twin * whole.twin);
}

bool FirstLook::shows_a_fault() const {
  return is_over || std::ranges::any_of(parts, &SamplePart::is_over) ||
         std::ranges::any_of(traces, &Trace::is_shown);
}

std::string FirstLook::left_open() const {
  if (near.size() < least_tokens) {
    return fmt::format("only {} tokens could be scored", whole.tokens);
  }
  if (whole.high(wrong_pass_tail) >= ratio_bound) {
    return fmt::format("it may be over the bound of {:g}", ratio_bound);
  }
  for (const SamplePart& part : parts) {
    if (part.distances.ratio > part_bound) {
      return fmt::format("it is {:.1f} times as far {}", part.distances.ratio, part.where);
    }
  }
  const auto open = std::ranges::find(traces, false, &Trace::is_ruled_out);
  return open == traces.end() ? ""
                              : fmt::format("a mild {} is not ruled out", open->mechanism.cause);
}

}  // namespace quantgate::reference_model
