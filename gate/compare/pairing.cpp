#include "gate/compare/pairing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "gate/compare/comparison.hpp"
#include "runners/endpoint/ollama_api.hpp"
#include "suites/common/ending_counts.hpp"
#include "suites/common/recall.hpp"
#include "suites/detector/detector.hpp"
#include "suites/packs/grade.hpp"
#include "suites/packs/plan.hpp"
#include "suites/packs/score.hpp"

namespace quantgate {
namespace {

// None while a repeat is missing, or failed for want of infrastructure.
std::optional<double> score_of(const CheckResults& results, const std::string& id, size_t repeats) {
  double passed = 0;
  for (size_t repeat = 1; repeat <= repeats; ++repeat) {
    const Miss miss = results.has(result_name(id, repeat))
                          ? grade(results.exchange(result_name(id, repeat))).miss
                          : Miss::infrastructure;
    if (miss == Miss::infrastructure) {
      return std::nullopt;
    }
    passed += miss == Miss::none ? 1 : 0;
  }
  return passed / static_cast<double>(repeats);
}

std::string why_not_the_same(const PackPlan& before, const PackPlan& now, bool same_seed) {
  // benchlocal's results name a pack's version, and hold no digest of it.
  const bool same_revision =
      before.revision == now.revision ||
      (before.source != now.source && (before.revision.starts_with(now.revision + " ") ||
                                       now.revision.starts_with(before.revision + " ")));
  if (!same_revision) {
    return fmt::format("revisions {} and {}", before.revision, now.revision);
  }
  if (before.context != now.context) {
    return fmt::format("--context {} and {}", before.context, now.context);
  }
  return before.source == built_in_source && !same_seed ? "different seeds" : "";
}

void add_pack(Pairing& pairing, const CheckResults& before, const CheckResults& now,
              bool same_seed) {
  const PackPlan old_plan = plan_from_json(before.at("plan"));
  const PackPlan plan = plan_from_json(now.at("plan"));
  if (const std::string why = why_not_the_same(old_plan, plan, same_seed); !why.empty()) {
    pairing.refusal = fmt::format(
        "the runs have other prompts for {} ({}); run the candidate by its URL, or record the "
        "baseline again",
        now.id(), why);
    return;
  }
  if (old_plan.source != plan.source) {
    pairing.warnings.push_back(
        fmt::format("one side of {} keeps the verdicts that benchlocal gave", now.id()));
  }
  // With more repeats on one side, that side would have a lesser score more often.
  const size_t repeats = std::max<size_t>(std::min(old_plan.repeats, plan.repeats), 1);
  size_t too_long = 0;
  for (const std::string& id : plan.ids) {
    const std::optional<double> was = score_of(before, id, repeats);
    const std::optional<double> is = was ? score_of(now, id, repeats) : std::nullopt;
    pairing.has_gaps = pairing.has_gaps || (was && !is);
    if (was && !is) {
      ++(is_too_long(now, id, repeats) ? too_long : pairing.unanswered);
    }
    pairing.left_out += was ? 0 : 1;
    if (is) {
      pairing.pairs.push_back({now.id(), id, *was, *is});
      pairing.unbroken += pairing.has_gaps ? 0 : 1;
    }
  }
  const std::set<std::string> planned(plan.ids.begin(), plan.ids.end());
  pairing.left_out +=
      too_long + static_cast<size_t>(std::ranges::count_if(
                     old_plan.ids, [&](const std::string& id) { return !planned.contains(id); }));
  if (too_long > 0) {
    pairing.warnings.push_back(
        fmt::format("{} of the baseline's scenarios in {} did not fit the candidate's context",
                    too_long, now.id()));
  }
}

Json question_of(const Exchange& exchange) {
  const Json& request = exchange.request;
  // Greedy replies to one prompt are one trial, however many. Sampled ones are one each.
  // With no seed, only its reply tells whether the server drew another.
  const Json seed = sampling_field(request, "seed");
  const Json draw = seed.is_null() ? Json(exchange.reply.all_written()) : seed;
  return Json::Array{request["messages"], request["prompt"], exchange.is_greedy() ? Json() : draw};
}

using Scorer = std::optional<bool> (*)(const Exchange&);

bool has_same_prompt(const Exchange& then, const Exchange& now) {
  return then.request["messages"] == now.request["messages"] &&
         then.request["prompt"] == now.request["prompt"];
}

Pairing pair_exchanges(const Observations& observations, std::string_view prefix, Scorer score) {
  const RunComparison comparison = RunComparison::read(observations);
  Pairing pairing;
  std::set<std::string> asked;
  for (const std::string& id : comparison.checks) {
    if (!id.starts_with(prefix) || std::ranges::count(comparison.baseline.checks, id) == 0) {
      continue;
    }
    const CheckResults now(observations, id);
    for (const Exchange& then : CheckResults(comparison.baseline.observations, id).exchanges()) {
      const std::optional<bool> was =
          then.is_filler() || then.request.is_null() ? std::nullopt : score(then);
      if (!was) {
        continue;
      }
      const std::string name = then.key.substr(id.size() + 1);
      const std::optional<Exchange> same = now.has(name) && !now.at(name)["reply"].is_null()
                                               ? std::optional(now.exchange(name))
                                               : std::nullopt;
      const std::optional<bool> is =
          same && has_same_prompt(then, *same) ? score(*same) : std::nullopt;
      if (!is) {
        ++pairing.left_out;
      } else if (asked.insert(question_of(*same).dump()).second) {
        pairing.pairs.push_back({id, name, static_cast<double>(*was), static_cast<double>(*is)});
      }
    }
  }
  return pairing;
}

}  // namespace

Pairing pair_packs(const Observations& observations) {
  const RunComparison comparison = RunComparison::read(observations);
  const bool same_seed = comparison.baseline.seed == read_candidate(observations).seed;
  Pairing pairing;
  for (const std::string& id : comparison.checks) {
    const CheckResults before(comparison.baseline.observations, id);
    const CheckResults now(observations, id);
    if (id.starts_with(pack_prefix) && before.has("plan")) {
      if (now.has("plan")) {
        add_pack(pairing, before, now, same_seed);
      } else {
        pairing.has_gaps = true;
        pairing.unanswered += plan_from_json(before.at("plan")).ids.size();
      }
    }
  }
  return pairing;
}

Pairing pair_needles(const Observations& observations) {
  return pair_exchanges(observations, "needle/", [](const Exchange& exchange) {
    return exchange.expected["code"].is_null() ? std::nullopt
                                               : std::optional(is_recalled(exchange));
  });
}

Pairing pair_endings(const Observations& observations) {
  return pair_exchanges(observations, "", [](const Exchange& exchange) {
    return std::optional(!is_breakdown(classify(exchange.reply, exchange.request).kind));
  });
}

}  // namespace quantgate
