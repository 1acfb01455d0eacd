#pragma once

#include <string>

#include "core/causes.hpp"
#include "core/record.hpp"
#include "gate/drift/evidence.hpp"

// Marks of a fault that need no control. One that is suggested and not shown is `inconclusive`.
// Either way it has a `cause`, and its summary is a clause that names the mechanism.
namespace quantgate::drift {

Judgement found(bool is_shown, std::string_view cause, const std::string& summary);

// The reference's noise at these readings, for each unit of weight.
double noise_power(const DriftEvidence& evidence, const Readings& readings);

Judgement judge_page_period(const DriftEvidence& evidence);
Judgement judge_length_step(const DriftEvidence& evidence);
Judgement judge_decode_against_prefill(const DriftEvidence& evidence);
Judgement judge_known_answers(const DriftEvidence& evidence);

// Whether the candidate drifts far more where it decodes than where it prefills. That is healthy
// where prefill does not read the cache, so alone it only says where to look.
bool drifts_in_decode_alone(const DriftEvidence& evidence, double level);

struct Mechanism {
  std::string_view cause;
  const char* advice;
};

// What it means that decode drifts and prefill does not. That depends on whether prefill reads what
// a quantized cache holds.
Mechanism behind_decode_drift(const DriftEvidence& evidence);

}  // namespace quantgate::drift
