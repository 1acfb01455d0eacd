// Records the answers that a candidate will be teacher-forced on, and this server's own noise.

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "suites/audit_check.hpp"
#include "suites/drift/baseline.hpp"
#include "suites/drift/coverage.hpp"
#include "suites/drift/recording.hpp"
#include "suites/drift/route.hpp"

namespace quantgate {
namespace drift {
namespace {

Judgement judge(const CheckResults& results) {
  if (results.has("skipped")) {
    return {Verdict::skipped, results.at("skipped").text()};
  }
  const ReferenceAnswers reference_answers = read_reference_answers(results.observations());
  const Readings own = read(reference_answers, reference_answers.replay);
  if (const std::optional<Judgement> fault = judge_broken_lists(broken_lists_in(own))) {
    return *fault;
  }
  int64_t longest = 0;
  int64_t generated = 0;
  for (const Reading& reading : own) {
    longest = std::max(longest, reading.points.empty() ? 0 : reading.passage->prompt_tokens);
    generated += reading.generated;
  }
  // An empty answer costs the token that ends it, at most.
  if (tokens_in(own) == 0 && generated > std::ssize(own)) {
    return {Verdict::skipped, "the server's replies hold no logprobs, which a baseline needs"};
  }
  if (const std::vector<std::string> gaps = gaps_in_answers(own); !gaps.empty()) {
    return {Verdict::inconclusive, fmt::format("it cannot be a baseline: {}; read the server's log",
                                               join(gaps, ", and "))};
  }
  const size_t answers = compared(own).size();
  const std::optional<double> noise = noise_of(own);
  Judgement judgement{
      .verdict = Verdict::measured,
      .summary = fmt::format("{} tokens of {} answers are stored for `quantgate compare`; {}",
                             tokens_in(own), answers,
                             noise ? fmt::format("decode and prefill differ by {:.2g} nats", *noise)
                                   : "none could be read again, so its noise is not known"),
      .metrics = {{"tokens", static_cast<double>(tokens_in(own))},
                  {"prompts", static_cast<double>(answers)},
                  {"longest_prompt", static_cast<double>(longest)},
                  {"generated_tokens", static_cast<double>(generated)}},
      .evidence = {.warnings = doubts_about(own, KvFormat(reference_answers.target)),
                   .details = {{"anchor", reference_answers.id},
                               {"route", name_of(reference_answers.route)}}}};
  if (noise) {
    judgement.metrics["noise"] = *noise;
  }
  return judgement;
}

}  // namespace
}  // namespace drift

std::vector<AuditCheck> drift_baseline() {
  return {{.id = "drift/baseline",
           .description = "Answers and logprobs, for `quantgate compare` to replay",
           .observe = drift::record_reference_answers,
           .judge = drift::judge,
           .cost = drift::cost_of_recording,
           .try_routes = drift::choose_route}};
}

}  // namespace quantgate
