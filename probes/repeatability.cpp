#include "probes/repeatability.hpp"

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
      return Finding{cause::run_to_run,
                     "the same call twice gives different results: " + describe(again)};
    }
  }
  if (const Again again(seen.at("after_disturbance")); departs(again)) {
    return Finding{
        cause::stale_state,
        "an earlier, larger call leaves something that this one reads: " + describe(again)};
  }
  for (const Json& change : seen.at("changes").items()) {
    const Deviation next = deviation_from_json(change.at("next"));
    if (deviation_from_json(change.at("fresh")).within_bounds() && !next.within_bounds()) {
      return Finding{
          cause::stale_state,
          fmt::format("a call is wrong only after one that differs in its {}: rel-L2 {:.3g}",
                      change.at("what").text(), next.whole.error)};
    }
  }
  // Batches of different sizes may sum in different orders, so their bits are never compared.
  if (const Again alone(seen.at("alone"));
      alone.deviation.within_bounds() != first.within_bounds()) {
    return Finding{cause::batch,
                   fmt::format("rows are {}: rel-L2 {:.3g} together, and {:.3g} one by one",
                               first.within_bounds() ? "right in a batch but wrong alone"
                                                     : "right alone but wrong in a batch",
                               first.whole.error, alone.deviation.whole.error)};
  }
  return find_fault(seen);
}

}  // namespace

template <class Call>
Json::Object measure_repeats(KernelBackend& backend, const RepeatPlan<Call>& plan, size_t runs) {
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

  std::vector<float> one_by_one;
  for (const Call& alone : plan.alone) {
    std::ranges::copy(run_kernel(backend, alone).values, std::back_inserter(one_by_one));
  }
  measured["alone"] = again(one_by_one);

  run_kernel(backend, plan.disturbance);
  measured["after_disturbance"] = again(run_kernel(backend, plan.call).values);

  Json::Array changes;
  for (const auto& [what, changed] : plan.changes) {
    try {
      run_kernel(backend, plan.disturbance);
      const Comparison fresh(backend, changed);
      run_kernel(backend, plan.disturbance);
      run_kernel(backend, plan.call);
      const Deviation next =
          deviation_of(run_kernel(backend, changed).values, fresh.expected, shape);
      changes.emplace_back(Json::Object{
          {"what", what}, {"fresh", to_json(fresh.deviation)}, {"next", to_json(next)}});
    } catch (const Unsupported&) {
      continue;  // a kernel cannot keep an option that it does not have
    }
  }
  measured["changes"] = changes;
  return measured;
}

template Json::Object measure_repeats(KernelBackend&, const RepeatPlan<PagedAttention>&, size_t);
template Json::Object measure_repeats(KernelBackend&, const RepeatPlan<Gemm>&, size_t);
template Json::Object measure_repeats(KernelBackend&, const RepeatPlan<Moe>&, size_t);

Judgement judge_repeats(const Cases& cases) {
  Judgement judgement;
  for (const Json& seen : cases) {
    judgement = with_metrics(seen);
    const Again alone(seen.at("alone"));
    judgement.metrics["values_that_depend_on_the_batch"] = static_cast<double>(alone.differing);
    judgement.metrics["share_of_bound"] =
        std::max(judgement.metrics["share_of_bound"], alone.deviation.excess());
    if (const std::optional<Finding> finding = find_dependence(seen)) {
      return failed(*finding, judgement);
    }
    judgement.summary =
        fmt::format("{} runs agree; alone, rows are {}", seen.at("runs").items().size() + 2,
                    alone.differing == 0 ? "the same to the bit" : "within the bound");
  }
  return judgement;
}

}  // namespace quantgate
