#include "probes/checkpoint/weight_error.hpp"

#include <algorithm>
#include <cmath>

#include "core/interrupt.hpp"
#include "probes/checkpoint/scale_counts.hpp"
#include "reference/encoding.hpp"
#include "reference/nvfp4.hpp"
#include "reference/scale_layout.hpp"
#include "reference/squared_error.hpp"

namespace quantgate {
namespace {

// One matrix, read a few rows at a time.
struct Matrix {
  const Checkpoint& checkpoint;
  const Linear& linear;
  Tile tile;
  size_t rows;
  size_t columns;

  std::vector<float> elements(size_t first_row, size_t count) const {
    if (!linear.holds_fp4()) {
      return checkpoint.floats(*linear.elements, first_row * columns, count * columns);
    }
    const MappedBytes window =
        checkpoint.map(*linear.elements, first_row * columns / 2, count * columns / 2);
    const std::span<const float> table = values_of(Element::fp4);
    std::vector<float> values(count * columns);
    for (size_t i = 0; i < values.size() / 2; ++i) {
      values[2 * i] = table[window.bytes()[i] & 0xF];
      values[2 * i + 1] = table[window.bytes()[i] >> 4];
    }
    return values;
  }

  // Empty unless these rows are NVFP4 with no negative scale, whose sign kernels ignore.
  std::vector<float> nvfp4_values(size_t first_row, size_t count, float divisor) const {
    if (!linear.holds_fp4() || linear.typed_scales().dtype != "F8_E4M3" || tile.rows != 1 ||
        tile.columns != 16 || columns % 16 != 0) {
      return {};
    }
    const auto bytes_of = [&](const StoredTensor& tensor, size_t values_in_a_byte) {
      const size_t width = columns / values_in_a_byte;
      return checkpoint.map(tensor, first_row * width, count * width);
    };
    const MappedBytes scales = bytes_of(linear.typed_scales(), 16);
    if (std::ranges::max(scales.bytes()) > 0x7F) {
      return {};
    }
    std::vector<float> values(count * columns);
    dequantize_nvfp4(bytes_of(*linear.elements, 2).bytes(), scales.bytes(), divisor, values, 1);
    return values;
  }

  std::vector<float> values(size_t first_row, size_t count) const {
    const float stored = linear.global == nullptr ? 1 : checkpoint.floats(*linear.global, 0, 1)[0];
    const float global = linear.global_divides ? 1 / stored : stored;
    if (std::vector<float> fast =
            nvfp4_values(first_row, count, linear.global_divides ? stored : 1 / stored);
        !fast.empty()) {
      return fast;
    }
    const size_t height = tile.rows == 0 ? rows : tile.rows;
    const size_t width = tile.columns == 0 ? columns : tile.columns;
    const size_t across = tile.grid(rows, columns)[1];
    const size_t top = first_row / height;
    const std::vector<float> scales = checkpoint.floats(
        linear.typed_scales(), top * across, ((first_row + count - 1) / height - top + 1) * across);
    std::vector<float> result = elements(first_row, count);
    for (size_t row = 0; row < count; ++row) {
      const float* scale = &scales[((first_row + row) / height - top) * across];
      for (size_t start = 0; start < columns; start += width) {
        const float factor = *scale++ * global;
        for (float& value :
             std::span(result).subspan(row * columns + start, std::min(width, columns - start))) {
          value *= factor;
        }
      }
    }
    return result;
  }

  // What rounding to nearest loses. These formats' errors are relative, so it matters little that
  // the global scale is fitted to these rows alone.
  double unavoidable_error(std::vector<float> original) const {
    const std::string type = linear.typed_scales().dtype;
    BlockFormat format = linear.elements->dtype == "F8_E5M2" ? plain_fp8_e5m2 : plain_fp8;
    if (type == "F8_E8M0" && tile.rows == 1) {
      format = linear.holds_fp4() ? mxfp4 : mxfp8;
      // Of the three rules in use, the one that loses least.
      format.scale_rule = linear.holds_fp4() ? ScaleRule::eased_e8m0 : ScaleRule::ceil_e8m0;
    } else if (linear.holds_fp4()) {
      format = nvfp4;
    }
    std::ranges::replace_if(
        original, [](float x) { return !std::isfinite(x); }, 0);
    original.resize(round_up(original.size(), format.group_size));
    GlobalScales global;
    if (!is_e8m0(format.scale_rule)) {
      fit(global, format, original, original.size());
    }
    return squared_error(
        dequantize(quantize(format, original, original.size(), global), original.size(), global),
        original);
  }
};

// Calls visit(first_row, count) on runs of `height` rows, `step` apart.
template <class Visit>
void for_each_run(size_t rows, size_t height, size_t step, Visit visit) {
  for (size_t first = 0; first < rows; first += step) {
    throw_if_interrupted();
    visit(first, std::min(height, rows - first));
  }
}

double relative(double error, double norm) {
  return error == 0 ? 0 : std::sqrt(error / norm);
}

}  // namespace

WeightError weight_error(const Checkpoint& quantized, const Linear& linear, Tile tile,
                         const Checkpoint& source, const StoredTensor& original) {
  const Matrix matrix{quantized, linear, tile, original.shape[0], original.shape[1]};
  const size_t height = std::max<size_t>(values_at_once / 4 / matrix.columns, 1);
  const auto original_rows = [&](size_t first, size_t count) {
    return source.floats(original, first * matrix.columns, count * matrix.columns);
  };
  double error = 0;
  double norm = 0;
  for_each_run(matrix.rows, height, height, [&](size_t first, size_t count) {
    const std::vector<float> truth = original_rows(first, count);
    error += squared_error(matrix.values(first, count), truth);
    norm += squared_norm(truth);
  });
  const auto floor_on = [&](size_t run, size_t step) {
    double lost = 0;
    double sampled = 0;
    for_each_run(matrix.rows, run, step, [&](size_t first, size_t count) {
      const std::vector<float> truth = original_rows(first, count);
      lost += matrix.unavoidable_error(truth);
      sampled += squared_norm(truth);
    });
    return relative(lost, sampled);
  };
  // Quantizing is slower than reading. A sample of rows serves, unless it would count
  // against the checkpoint.
  const double rel_l2 = relative(error, norm);
  const double estimate = floor_on(1, std::max<size_t>(matrix.rows / 32, 1));
  return {rel_l2, rel_l2 > 1.1 * estimate ? floor_on(height, height) : estimate};
}

}  // namespace quantgate
