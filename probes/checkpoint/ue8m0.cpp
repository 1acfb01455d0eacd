#include <fmt/core.h>

#include <atomic>

#include "core/text.hpp"
#include "probes/checkpoint/scale_counts.hpp"
#include "probes/checkpoint/survey.hpp"

namespace quantgate {
namespace {

void observe_ue8m0(const Inspected& inspected, Survey& survey) {
  if (!inspected.model.quantization.declares_ue8m0) {
    survey.summary = "the config does not declare UE8M0 scales";
    return;
  }
  const StoredModel& model = inspected.model;
  std::atomic<size_t> examined = 0;
  survey.read_weights(model, [&](size_t index, Faults& faults) {
    const NamedTensor* scales = model.tensors.weights[index].named(WeightPart::scales);
    // A byte of E8M0 can be nothing else.
    if (scales == nullptr || dtype_bits(scales->second.dtype) <= 8) {
      return;
    }
    const ScaleCounts counts =
        count_scales(model.checkpoint, scales->second, float_coding(scales->second.dtype));
    examined += counts.all > 0 ? 1 : 0;
    if (counts.not_power_of_two > 0) {
      faults.emplace_back(scales->first, "not-power-of-two"_cause,
                          fmt::format("is no power of two in {} of {} places, such as {:.6g}",
                                      counts.not_power_of_two, counts.all, counts.not_a_power));
    }
  });
  survey.examined = examined;
  survey.summary = survey.examined == 0
                       ? "no weight scale is stored in a type that holds other values"
                       : fmt::format("all scales in {} are powers of two",
                                     count_of(survey.examined, "tensor", "tensors"));
  survey.fix =
      "a UE8M0 kernel keeps only the exponent, so quantize with such scales, or drop the "
      "declaration";
}

}  // namespace

CheckpointCheck checkpoint_ue8m0() {
  return survey_check("ue8m0", "Scales that are declared UE8M0 are powers of two", observe_ue8m0);
}

}  // namespace quantgate
