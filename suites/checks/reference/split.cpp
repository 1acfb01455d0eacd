// What each step from the unquantized model to the server costs.

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "suites/audit_check.hpp"
#include "suites/reference_model/first_look.hpp"
#include "suites/reference_model/observing.hpp"

namespace quantgate {
namespace reference_model {
namespace {

Judgement judge(const CheckResults& results) {
  const Sample sample(results);
  Wanted wanted(sample);
  const std::optional<FirstLook> look =
      FirstLook::take(sample, Plan(results.at(plan_name)), wanted);
  if (!look || look->near.empty()) {
    return {Verdict::skipped, "no tokens were scored; see reference/server"};
  }
  if (sample.is_broken(original_pass)) {
    return {Verdict::error, "the original's logits are not finite; run quantgate checkpoint on it"};
  }
  // No passes stands for the server.
  const auto cost = [&](const std::vector<std::string>& passes) {
    double sum = 0;
    for (const ScoredToken* one : look->near) {
      const Row original = sample.logits(original_pass, *one);
      sum += passes.empty() ? kl_of(*one, original, one->server) : 0;
      for (const std::string& pass : passes) {
        sum +=
            kl_of(*one, original, sample.logits(pass, *one)) / static_cast<double>(passes.size());
      }
    }
    return sum / static_cast<double>(look->near.size());
  };
  Judgement judgement{Verdict::measured};
  std::vector<std::string> parts;
  double so_far = 0;
  for (const auto& [part, passes] : std::vector<std::pair<std::string, std::vector<std::string>>>{
           {"weights", {reference_pass}},
           {"activations", {with_no_cache(look->twin).name}},
           {"cache", look->draws},
           {"unexplained", {}}}) {
    judgement.metrics[part] = cost(passes) - so_far;
    so_far += judgement.metrics[part];
    parts.push_back(fmt::format("{} {:.4f}", part, judgement.metrics[part]));
  }
  judgement.metrics["kl"] = so_far;
  judgement.summary = fmt::format("the server is {:.2g} nats a token from the original: {}", so_far,
                                  join(parts, ", "));
  return judgement;
}

}  // namespace
}  // namespace reference_model

std::vector<AuditCheck> reference_split() {
  return {
      {.id = "reference/split",
       .description = "What weights, activations and cache each cost, against the original",
       .observe = reference_model::observe_split,
       .judge = reference_model::judge,
       .is_wanted = [](const Audit& audit) { return audit.options.reference.original.has_value(); },
       .counts_loops_itself = true}};
}

}  // namespace quantgate
