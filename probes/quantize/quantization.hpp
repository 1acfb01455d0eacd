#pragma once

#include "probes/common/trials.hpp"

// One call of a quantizer, against all that a correct one may make of the same input.
namespace quantgate {

// With the global scales that fit `x`. Every byte is NaN, so that what is not written shows.
Quantization quantization_of(const WeightFormat& format, std::vector<float> x, size_t columns);

Json::Object measure_quantization(KernelBackend& backend, const Quantization& call);
Judgement judge_quantizations(const Cases& cases);

}  // namespace quantgate
