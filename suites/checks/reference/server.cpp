// Holds the server to a plain forward pass of its weights, and names what it does otherwise.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/causes.hpp"
#include "core/findings.hpp"
#include "core/text.hpp"
#include "suites/audit_check.hpp"
#include "suites/reference_model/display.hpp"
#include "suites/reference_model/observing.hpp"
#include "suites/reference_model/recording.hpp"
#include "suites/reference_model/stray_tokens.hpp"

namespace quantgate {
namespace reference_model {
namespace {

size_t broken_lists(const Sample& sample) {
  size_t count = 0;
  for (const ServedAnswer& answer : sample.answers.sure) {
    count += std::ranges::count_if(answer.lists, [](const auto& list) {
      return std::ranges::any_of(list, [](const auto& entry) { return !(entry.second < 0.01); });
    });
  }
  return count;
}

std::string how_far(const FirstLook& look) {
  return fmt::format(
      "{:.2f} times as far from the reference as a twin with {} ({:.2g} against {:.2g} nats a "
      "token)",
      look.whole.ratio, look.twin.name, look.whole.server_kl, look.whole.twin_kl);
}

void name_the_fault(Judgement& judgement, const Diagnosis& diagnosis, std::string distance) {
  std::string& summary = judgement.summary;
  const SamplePart* part = diagnosis.part;
  if (part != nullptr) {
    distance += fmt::format(", and {:.1f} times {}, where alone it is off", part->distances.ratio,
                            part->where);
  }
  const std::string_view of_the_part = part != nullptr ? part->cause : "";
  if (!diagnosis.best || !diagnosis.is_named) {
    summary = fmt::format("the server is {}. No known fault explains that", distance);
    if (!of_the_part.empty()) {
      judgement.evidence.cause = of_the_part;
    }
    return;
  }
  const std::string& cause = diagnosis.best->replay.mechanism.cause;
  judgement.evidence.cause = cause;
  judgement.metrics["explained"] = diagnosis.explained_share;
  summary =
      fmt::format("{}: that explains {:.0f}% of its excess (t = {:.0f}){}. It is {}",
                  diagnosis.best->describe(), 100 * diagnosis.explained_share,
                  std::abs(diagnosis.best->share.t()),
                  diagnosis.rivals.empty() ? ""
                                           : fmt::format(", though the cause is one of {} and {}",
                                                         cause, join(diagnosis.rivals, " and ")),
                  distance);
  judgement.evidence.details["one_of"] = diagnosis.rivals;
  for (const Suspect& other : diagnosis.further) {
    summary += ". It also looks as if: " + other.describe();
  }
  if (!of_the_part.empty()) {
    add_cause(judgement, std::string(of_the_part));
  }
}

void withhold(Judgement& judgement, const std::string& why) {
  judgement.verdict = Verdict::inconclusive;
  judgement.summary += "; " + why;
  judgement.evidence.cause.reset();
}

std::string why_no_twin(const Plan& plan, const FirstLook& look) {
  return fmt::format(
      "but {}, and a faulty cache can cost just what a coarser one does. {}", plan.twins.unknown,
      look.twin.declaration.empty()
          ? "Use quantgate compare with a run that you trust"
          : fmt::format("Give --server-log, or if it is so, add{}", look.twin.declaration));
}

Judgement judge(const CheckResults& results) {
  const Sample sample(results);
  const Plan plan(results.at(plan_name));
  if (!sample.answers.mismatch.empty()) {
    return {Verdict::error, fmt::format("the reference has another tokenizer than the server: {}; "
                                        "give --reference the model that is served",
                                        sample.answers.mismatch)};
  }
  if (const size_t broken = broken_lists(sample); broken > 0) {
    return {Verdict::fail,
            fmt::format("{} of its lists of logprobs have a NaN, or a probability over 1; if the "
                        "server is set to list logits, have it list logprobs",
                        broken)};
  }
  if (sample.is_broken(reference_pass)) {
    return {Verdict::error,
            "the reference's own logits are not finite; run quantgate checkpoint on it"};
  }
  Wanted wanted(sample);
  const std::optional<FirstLook> look = FirstLook::take(sample, plan, wanted);
  if (!look || look->whole.blocks < 3) {
    return {Verdict::inconclusive,
            "the server wrote too little to score; run the audit's other checks"};
  }
  Judgement judgement{Verdict::pass, "the server is " + how_far(*look)};
  show_distances(judgement, sample, *look);
  show_fingerprints(judgement, rows_of(look->traces), *look);
  const bool lacks_passes = !wanted.passes.empty();
  if (look->shows_a_fault()) {
    const Diagnosis diagnosis(sample, plan, *look, wanted);
    judgement.verdict = Verdict::fail;
    show_fingerprints(judgement, diagnosis.rows, *look);
    name_the_fault(judgement, diagnosis, how_far(*look));
    show_gap(judgement, sample, *look);
    if (!diagnosis.is_named && !plan.twins.unknown.empty()) {
      withhold(judgement, why_no_twin(plan, *look));
    } else if (!diagnosis.is_named && diagnosis.part == nullptr && !plan.doubt.empty()) {
      withhold(judgement,
               fmt::format("but another model would look the same, and {}. Give --reference the "
                           "served checkpoint, or if it is that, add --declare reference=served",
                           plan.doubt));
    }
  } else if (!plan.twins.unknown.empty()) {
    withhold(judgement, why_no_twin(plan, *look));
  } else if (look->whole.high(wrong_pass_tail) < least_ratio) {
    withhold(judgement,
             "so it rounds less than that twin, which leaves room for a fault. Give its real "
             "formats with --declare kv_dtype=, activation_dtype= or query_dtype=");
  } else if (const std::string open = look->left_open(); !open.empty() || lacks_passes) {
    withhold(judgement, fmt::format("{}; try another --seed",
                                    open.empty() ? "not every fault was replayed" : open));
  } else {
    judgement.summary += ", and carries no fault's fingerprint";
    judgement.reach = reach_of(sample, *look);
  }
  if (plan.doubt.empty() || judgement.verdict == Verdict::pass) {
    hold_to_likely_tokens(judgement, sample, *look);
  }
  return judgement;
}

}  // namespace
}  // namespace reference_model

std::vector<AuditCheck> reference_server() {
  return {
      {.id = "reference/server",
       .description = "The server computes its model, as nearly as its formats allow",
       .observe = reference_model::observe_server,
       .judge = reference_model::judge,
       .cost = reference_model::cost_of_first_round,
       .is_wanted = [](const Audit& audit) { return audit.options.reference.model.has_value(); },
       .counts_loops_itself = true}};
}

}  // namespace quantgate
