#include "gate/compare/comparison.hpp"

#include <algorithm>

namespace quantgate {
namespace {

constexpr const char* plan_key = "compare/plan";
constexpr const char* baseline_key = "compare/baseline";
constexpr const char* controls_key = "compare/controls";

}  // namespace

Json to_json(const ComparedRun& side) {
  return Json::Object{{"name", side.name},
                      {"started_at", side.started_at},
                      {"seed", side.seed},
                      {"target", to_json(side.target)},
                      {"checks", side.checks},
                      {"drift_verdict", name_of(side.drift_verdict)},
                      {"observations", side.observations.by_key}};
}

ComparedRun side_from_json(const Json& json) {
  return {json.at("name").text(),
          json.at("started_at").text(),
          json.at("seed").integer(),
          settings_from_json(json.at("target")),
          json.at("checks").texts(),
          parse_verdict(json.at("drift_verdict").text()),
          {json.at("observations").members()}};
}

bool RunComparison::has_a_reference() const {
  return std::ranges::count(checks, reference_id) > 0;
}

Observations RunComparison::stored() const {
  Json::Array others;
  for (const ComparedRun& control : controls) {
    others.push_back(to_json(control));
  }
  const Json::Object plan = {{"checks", checks},
                             {"no_anchor", why_no_drift},
                             {"false_alarms", options.false_alarms},
                             {"max_ratio", options.max_ratio},
                             {"speed_margin", options.speed_margin},
                             {"max_kl", options.max_kl},
                             {"margin", options.margin},
                             {"must_differ", options.must_differ},
                             {"trusts_baseline", options.trusts_baseline},
                             {"demands_ratio", options.demands_ratio},
                             {"demands_speed", options.demands_speed}};
  return {{{plan_key, plan}, {baseline_key, to_json(baseline)}, {controls_key, others}}};
}

RunComparison RunComparison::read(const Observations& observations) {
  const Json& plan = observations.at(plan_key);
  RunComparison comparison{
      .options = {plan.at("false_alarms").number(), plan.at("max_ratio").number(),
                  plan.at("speed_margin").number(), plan.at("max_kl").if_number(),
                  plan.at("margin").if_number(), plan.at("must_differ").boolean(),
                  plan.at("trusts_baseline").boolean(), plan["demands_ratio"] == Json(true),
                  plan["demands_speed"] == Json(true)},
      .checks = plan.at("checks").texts(),
      .why_no_drift = plan.at("no_anchor").text(),
      .baseline = side_from_json(observations.at(baseline_key))};
  for (const Json& control : observations.at(controls_key).items()) {
    comparison.controls.push_back(side_from_json(control));
  }
  return comparison;
}

ComparedRun read_candidate(const Observations& observations) {
  return side_from_json(observations.at(candidate_key));
}

std::string not_run_key(const std::string& id) {
  return "compare/not-run/" + id;
}

std::string why_outcomes_only(const RunComparison& comparison, const ComparedRun& candidate) {
  if (!comparison.why_no_drift.empty()) {
    return comparison.why_no_drift;
  }
  return value_of(comparison.baseline.target, "sampler") != value_of(candidate.target, "sampler")
             ? "the two have different samplers"
             : "";
}

}  // namespace quantgate
