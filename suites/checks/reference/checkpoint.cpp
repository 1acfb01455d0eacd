// The twin shares the checkpoint's scales, so scales that do not fit would excuse the server.

#include <fmt/core.h>

#include "core/causes.hpp"
#include "suites/audit_check.hpp"
#include "suites/reference_model/first_look.hpp"
#include "suites/reference_model/observing.hpp"

namespace quantgate {
namespace reference_model {
namespace {

constexpr double most_ratio = 2;
constexpr double allowance = 0.01;  // in nats a token

Judgement judge(const CheckResults& results) {
  const Sample sample(results);
  const Plan plan(results.at(plan_name));
  const Twin& twin = plan.twins.candidates.front();
  const std::string fitting = with_fitting_scales(twin).name;
  const ScoredTokens positions =
      sample.where([&](const ScoredToken& one) { return sample.has_run(fitting, *one.answer); });
  if (positions.empty()) {
    return {Verdict::measured, plan.twins.candidates.size() == 1 && !twin.has_global_scales
                                   ? "the server's formats take no scale from the checkpoint"
                                   : "there is no twin to go by; see reference/server"};
  }
  const double own = Distances(sample, positions, {twin.name}).twin_kl;
  const double best = Distances(sample, positions, {fitting}).twin_kl;
  const double limit = most_ratio * best + allowance;
  Judgement judgement{
      .verdict = Verdict::pass,
      .summary = fmt::format("{} cost {:.2g} nats a token with the checkpoint's scales, and {:.2g} "
                             "with scales that fit",
                             twin.name, own, best),
      .metrics = {{"twin_kl", own}, {"fitting_kl", best}},
      .bounds = {{"twin_kl", {limit, "twice the cost with scales that fit, and 0.01"}}}};
  if (own > limit || sample.is_broken(twin.name)) {
    judgement.verdict = Verdict::fail;
    judgement.evidence.cause = "unfit-scales"_cause;
    judgement.summary += "; calibrate its k_scale, v_scale and input_scale again";
  }
  return judgement;
}

}  // namespace
}  // namespace reference_model

std::vector<AuditCheck> reference_checkpoint() {
  return {
      {.id = "reference/checkpoint",
       .description = "The checkpoint's scales cost no more than their formats must",
       .observe = reference_model::observe_server,
       .judge = reference_model::judge,
       .is_wanted = [](const Audit& audit) { return audit.options.reference.model.has_value(); },
       .counts_loops_itself = true}};
}

}  // namespace quantgate
