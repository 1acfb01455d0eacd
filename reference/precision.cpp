#include "reference/precision.hpp"

namespace quantgate {

std::vector<float> rounded(std::vector<float> values, Precision precision) {
  if (precision == Precision::bfloat16) {
    for (float& value : values) {
      value = round_to_bf16(value);
    }
  }
  return values;
}

std::vector<float> ActivationFormat::apply(std::span<const float> rows, size_t columns,
                                           float global_scale, float lean) const {
  if (!block) {
    return {rows.begin(), rows.end()};
  }
  BlockFormat format = *block;
  format.group_size = format.group_size == 0 ? columns : format.group_size;
  Quantized quantized = quantize(format, rows, (1 + lean) / global_scale);
  quantized.global_scale = 1 / global_scale;
  // A scale that is not rounded would take up all of the lean, and leave the elements none.
  for (size_t i = 0; lean != 0 && format.scale_rule == ScaleRule::exact_fp32 && i < rows.size();
       ++i) {
    float& scale = quantized.scales[i / format.group_size];
    scale /= i % format.group_size == 0 ? 1 + lean : 1;
    quantized.elements[i] =
        scale == 0 ? 0 : format.round_element(rows[i] * (1 + lean) / (scale * global_scale));
  }
  return dequantize(quantized);
}

}  // namespace quantgate
