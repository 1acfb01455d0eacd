#pragma once

#include "runners/reference_model/scorer.hpp"
#include "suites/common/audit_client.hpp"
#include "suites/reference_model/first_look.hpp"

// These ask the scorer, and store what it says.
namespace quantgate::reference_model {

// Has the model's tokenizer read that round's answers.
void identify_tokens(AuditClient& client, Scorer& scorer, size_t round);

void run_passes(AuditClient& client, Scorer& scorer, const Sample& sample, const Wanted& wanted);

}  // namespace quantgate::reference_model
