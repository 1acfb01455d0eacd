#include "probes/common/repeatability.hpp"

#include <fmt/core.h>

#include "core/text.hpp"

namespace quantgate {
namespace {

// The same rows from another run, beside the first run's.
struct Again {
  size_t differing;
  Deviation deviation;

  explicit Again(const Json& json)
      : differing(size_at(json, "differing")),
        deviation(deviation_from_json(json.at("deviation"))) {}
};

std::optional<Finding> find_dependence(const Json& seen) {
  const bool repeatable = seen.at("repeatable").boolean();
  const Deviation first = deviation_from_json(seen.at("deviation"));
  const auto departs = [&](const Again& again) {
    return repeatable ? again.differing > 0
                      : again.deviation.within_bounds() != first.within_bounds();
  };
  const auto describe = [&](const Again& again) {
    return fmt::format("{} (rel-L2 {:.3g} at first, then {:.3g})",
                       count_of(again.differing, "value differs", "values differ"),
                       first.whole.error, again.deviation.whole.error);
  };
  for (const Json& run : seen.at("runs").items()) {
    if (const Again again(run); departs(again)) {
      return Finding{"run-to-run"_cause,
                     "the same call twice gives different results: " + describe(again)};
    }
  }
  if (const Json after = seen["after_disturbance"]; !after.is_null() && departs(Again(after))) {
    return Finding{
        "stale-state"_cause,
        "an earlier, larger call leaves something that this one reads: " + describe(Again(after))};
  }
  for (const Json& change : seen.at("changes").items()) {
    const Deviation next = deviation_from_json(change.at("next"));
    if (deviation_from_json(change.at("fresh")).within_bounds() && !next.within_bounds()) {
      return Finding{
          "stale-state"_cause,
          fmt::format("a call is wrong only after one that differs in its {}: rel-L2 {:.3g}",
                      change.at("what").text(), next.whole.error)};
    }
  }
  // Batches of different sizes may sum in different orders, so their bits are never compared.
  if (const Json alone = seen["alone"];
      !alone.is_null() && Again(alone).deviation.within_bounds() != first.within_bounds()) {
    // Rows that are wrong by themselves have taken another kernel, which no batch spoils.
    return Finding{first.within_bounds() ? no_cause : "batch"_cause,
                   fmt::format("rows are {}: rel-L2 {:.3g} together, and {:.3g} one by one",
                               first.within_bounds() ? "right in a batch but wrong alone"
                                                     : "right alone but wrong in a batch",
                               first.whole.error, Again(alone).deviation.whole.error)};
  }
  return find_fault(seen);
}

// A call that is wrong whatever came before it depends on nothing, and is wrong all the same.
std::optional<Finding> find_wrong_variant(const Json& seen) {
  std::vector<std::pair<std::string, Json>> variants;
  for (const Json& change : seen.at("changes").items()) {
    variants.emplace_back("the call that differs in its " + change.at("what").text(),
                          change.at("fresh"));
  }
  if (const Json larger = seen["disturbance"]; !larger.is_null()) {
    variants.emplace_back("the larger call", larger);
  }
  for (const auto& [name, measured] : variants) {
    if (const Deviation deviation = deviation_from_json(measured); !deviation.within_bounds()) {
      return Finding{no_cause,
                     fmt::format("{} is wrong: rel-L2 {:.3g}, and {:.3g} in its worst row, against "
                                 "bounds of {:.2g} and {:.2g}",
                                 name, deviation.whole.error, deviation.worst_row.error,
                                 deviation.whole.bound(), deviation.worst_row.bound())};
    }
  }
  return std::nullopt;
}

}  // namespace

template <class Call>
Json::Object measure_repeats(Trials& trials, const RepeatPlan<Call>& plan) {
  KernelBackend& backend = trials.backend;
  const size_t runs = trials.full ? 250 : 6;
  const Comparison first(backend, plan.call);
  const OutputShape shape = output_shape(plan.call);
  const auto again = [&](const std::vector<float>& values) {
    Deviation deviation = deviation_of(values, first.expected, shape);
    if (!deviation.within_bounds()) {
      deviation = Comparison(backend, plan.call, KernelOutput{values}).deviation;
    }
    return Json::Object{{"differing", differing_values(values, first.output.values)},
                        {"deviation", to_json(deviation)}};
  };
  Json::Object measured = first.measure();
  measured["repeatable"] = plan.repeatable;

  Json::Array repeats;
  for (size_t run = 1; run < runs; ++run) {
    repeats.emplace_back(again(run_kernel(backend, plan.call).values));
  }
  measured["runs"] = repeats;

  trials.attempt("row by row", [&] {
    std::vector<float> one_by_one;
    for (const Call& alone : plan.alone) {
      std::ranges::copy(run_kernel(backend, alone).values, std::back_inserter(one_by_one));
    }
    measured["alone"] = again(one_by_one);
  });

  const bool takes_disturbance = trials.attempt("after a larger call", [&] {
    measured["disturbance"] = to_json(Comparison(backend, plan.disturbance).deviation);
    measured["after_disturbance"] = again(run_kernel(backend, plan.call).values);
  });
  const auto disturb = [&] {
    if (takes_disturbance) {
      run_kernel(backend, plan.disturbance);
    }
  };

  Json::Array changes;
  for (const auto& change : plan.changes) {
    trials.attempt("a change of " + change.first, [&] {
      disturb();
      const Comparison fresh(backend, change.second);
      disturb();
      run_kernel(backend, plan.call);
      const Deviation next =
          deviation_of(run_kernel(backend, change.second).values, fresh.expected, shape);
      changes.emplace_back(Json::Object{
          {"what", change.first}, {"fresh", to_json(fresh.deviation)}, {"next", to_json(next)}});
    });
  }
  measured["changes"] = changes;
  return measured;
}

template Json::Object measure_repeats(Trials&, const RepeatPlan<PagedAttention>&);
template Json::Object measure_repeats(Trials&, const RepeatPlan<Gemm>&);
template Json::Object measure_repeats(Trials&, const RepeatPlan<Moe>&);

Judgement judge_repeats(const Cases& cases) {
  Judgement judgement;
  for (const Json& seen : cases) {
    judgement = with_metrics(seen);
    const size_t later_runs =
        seen.at("runs").items().size() + (seen["after_disturbance"].is_null() ? 0 : 1);
    judgement.summary = fmt::format("{} runs agree", later_runs + 1);
    if (!seen["alone"].is_null()) {
      const Again alone(seen.at("alone"));
      judgement.metrics["values_that_depend_on_the_batch"] = static_cast<double>(alone.differing);
      judgement.metrics["share_of_bound"] =
          std::max(judgement.metrics["share_of_bound"], alone.deviation.excess());
      judgement.summary += alone.differing == 0 ? "; alone, rows are the same to the bit"
                                                : "; alone, rows are within the bound";
    }
    if (const std::optional<Finding> finding = find_dependence(seen)) {
      return failed(*finding, judgement);
    }
    if (const std::optional<Finding> finding = find_wrong_variant(seen)) {
      return failed(*finding);
    }
  }
  return judgement;
}

std::string repeat_reach(std::string_view kernel) {
  return fmt::format("{} repeats: 6 runs (250 with --full), after other calls, and row by row.",
                     kernel);
}

}  // namespace quantgate
