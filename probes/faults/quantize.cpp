#include "probes/common/cache_write.hpp"
#include "probes/faults/faults.hpp"

namespace quantgate {
namespace {

// The result is right for another format, and labelled as the one asked for.
FaultyQuantizer in_another_format(void (*change)(WeightFormat&)) {
  return [change](KernelBackend& real, const Quantization& call) {
    Weights result = real.quantize_matrix(call);
    WeightFormat other = result.format;
    change(other);
    Weights moved(other, result.rows, result.columns);
    moved.store(result.load());
    moved.bytes.resize(result.bytes.size());
    result.bytes = moved.bytes;
    return result;
  };
}

Weights invert_the_given_scale(KernelBackend& real, Quantization call) {
  const GlobalScales given = call.weights.global;
  invert(call.weights.global);
  Weights result = real.quantize_matrix(call);
  result.global = given;
  return result;
}

Weights fit_half_the_range(KernelBackend& real, const Quantization& call) {
  Weights result = real.quantize_matrix(call);
  for (float& scale : result.global.values) {
    scale *= result.global.sense == GlobalSense::multiplies ? 0.5F : 2;
  }
  result.store(quantize(result.format.encoding.block, call.x, result.columns, result.global));
  return result;
}

Weights leave_the_padding(KernelBackend& real, const Quantization& call) {
  Weights result = real.quantize_matrix(call);
  const Quantized stored = result.load();
  std::ranges::fill(result.bytes, poison);
  result.store(stored);
  return result;
}

}  // namespace

std::vector<PlantedFault> quantizer_faults() {
  return {
      {.name = "quantizer-nibbles",
       .description = "The quantizer puts the even element in the high nibble",
       .cause = "element-order"_cause,
       .quantize = in_another_format(
           [](WeightFormat& format) { format.encoding.nibbles = Nibbles::even_high; })},
      {.name = "quantizer-untiled",
       .description = "The quantizer leaves its scales row-major",
       .cause = "scale-tiles"_cause,
       .quantize =
           in_another_format([](WeightFormat& format) { format.tiling = ScaleTiling::row_major; })},
      {.name = "quantizer-inverts",
       .description = "The quantizer takes its global scale the other way round",
       .cause = "global-scale-inverted"_cause,
       .quantize = invert_the_given_scale},
      {.name = "quantizer-clips",
       .description = "The quantizer chooses scales that hold half of the range",
       .cause = "global-scale-misread"_cause,
       .format = "fp8",
       .emulation = "reciprocal",
       .quantize = fit_half_the_range},
      {.name = "quantizer-padding",
       .description = "The quantizer does not write its scale tiles' padding",
       .cause = "padding"_cause,
       .quantize = leave_the_padding},
  };
}

}  // namespace quantgate
