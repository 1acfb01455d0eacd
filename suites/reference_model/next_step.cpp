#include "suites/reference_model/next_step.hpp"

#include "suites/reference_model/diagnosis.hpp"

namespace quantgate::reference_model {

NextStep::NextStep(const Sample& sample, const Plan& plan) : wanted(sample) {
  if (!sample.answers.mismatch.empty() || sample.answers.sure.empty()) {
    return;
  }
  const std::optional<FirstLook> look = FirstLook::take(sample, plan, wanted);
  if (!look || !wanted.passes.empty()) {
    return;
  }
  if (look->shows_a_fault()) {
    const Diagnosis asking(sample, plan, *look, wanted);
  } else {
    wants_a_round = !look->left_open().empty() && sample.answers.rounds < plan.twins.most_rounds();
  }
}

}  // namespace quantgate::reference_model
