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
                                           float global_scale) const {
  if (!block) {
    return {rows.begin(), rows.end()};
  }
  BlockFormat format = *block;
  format.group_size = format.group_size == 0 ? columns : format.group_size;
  return dequantize(quantize(format, rows, 1 / global_scale));
}

}  // namespace quantgate
