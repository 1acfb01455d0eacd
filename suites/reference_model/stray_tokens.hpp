#pragma once

#include "core/record.hpp"
#include "suites/reference_model/first_look.hpp"

namespace quantgate::reference_model {

// A sampler or a detokenizer can write the wrong token beside the right logprobs, which no distance
// sees. Fails a judgement on two greedy tokens that the model all but rules out; one is no pass.
void hold_to_likely_tokens(Judgement& judgement, const Sample& sample, const FirstLook& look);

}  // namespace quantgate::reference_model
