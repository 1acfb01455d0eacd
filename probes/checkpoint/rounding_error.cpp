#include "probes/checkpoint/rounding_error.hpp"

#include <algorithm>
#include <cmath>

#include "reference/global_scales.hpp"
#include "reference/scale_layout.hpp"
#include "reference/squared_error.hpp"
#include "runners/checkpoint/gguf.hpp"

namespace quantgate {
namespace {

// These formats' errors are relative, so it matters little that the global scale is fitted to these
// rows alone.
double error_of_floats(const WeightLayout& layout, std::vector<float>& values) {
  BlockFormat format = layout.elements.coding == Coding::e5m2 ? plain_fp8_e5m2 : plain_fp8;
  if (layout.scales && layout.scales->coding == Coding::e8m0 && layout.tile.rows == 1) {
    format = layout.is_fp4() ? mxfp4 : mxfp8;
    // Of the three rules in use, the one that loses least.
    format.scale_rule = layout.is_fp4() ? ScaleRule::eased_e8m0 : ScaleRule::ceil_e8m0;
  } else if (layout.is_fp4()) {
    format = nvfp4;
  }
  values.resize(round_up(values.size(), format.group_size));
  GlobalScales global;
  if (!is_e8m0(format.scale_rule)) {
    fit(global, format, values, values.size());
  }
  return squared_error(
      dequantize(quantize(format, values, values.size(), global), values.size(), global), values);
}

// Symmetric, which loses a little more than a zero point does.
double error_of_integers(const Weight& weight, std::span<const float> values, float largest) {
  const WeightLayout& layout = weight.layout;
  const size_t columns = layout.elements.columns;
  const size_t declared = weight.scheme == nullptr ? 0 : weight.scheme->bits;
  const size_t bits =
      declared > 0 ? std::min(declared, layout.elements.bits) : layout.elements.bits;
  const float peak = static_cast<float>(1U << bits) / 2 - 0.5F;
  const size_t group = layout.tile.columns == 0 ? columns : layout.tile.columns;
  double error = 0;
  for (size_t start = 0; start < values.size();) {
    const auto part = values.subspan(start, std::min(group, columns - start % columns));
    start += part.size();
    float most = 0;
    std::ranges::for_each(part, [&](float x) { most = std::max(most, std::abs(x)); });
    const float step = (layout.tile.rows == 1 ? most : largest) / peak;
    for (const float x : step > 0 ? part : std::span<const float>()) {
      const double lost = x - step * std::nearbyint(x / step);
      error += lost * lost;
    }
  }
  return error;
}

}  // namespace

double rounding_error(const StoredModel& model, const Weight& weight, std::vector<float> rows,
                      float largest) {
  const WeightLayout& layout = weight.layout;
  std::ranges::replace_if(
      rows, [](float x) { return !std::isfinite(x); }, 0);
  if (layout.numbers == NumberKind::ggml_blocks) {
    const GgmlTypes& ggml = *model.checkpoint.ggml;
    return squared_error(
        ggml.round_trip(*ggml.find(layout.elements.tensor->dtype), rows, layout.elements.columns),
        rows);
  }
  return layout.numbers == NumberKind::integers ? error_of_integers(weight, rows, largest)
                                                : error_of_floats(layout, rows);
}

}  // namespace quantgate
