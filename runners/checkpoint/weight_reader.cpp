#include "runners/checkpoint/weight_reader.hpp"

#include <algorithm>
#include <cmath>

#include "reference/nvfp4.hpp"

namespace quantgate {

WeightReader::WeightReader(const StoredModel& model, const Weight& weight)
    : layout_(weight.layout),
      global_divides_(weight.stored.divides(WeightPart::global_scale)),
      elements_(model.checkpoint, layout_.elements) {
  const Checkpoint& checkpoint = model.checkpoint;
  if (layout_.scales) {
    scales_.emplace(checkpoint, *layout_.scales);
  }
  if (layout_.zero_points) {
    zero_points_.emplace(checkpoint, *layout_.zero_points);
  }
  if (layout_.global_scales) {
    global_scales_ = read_small(checkpoint, *layout_.global_scales->tensor);
  }
  if (const StoredTensor* index = weight.stored[WeightPart::group_index];
      index != nullptr && layout_.scales) {
    group_index_ = read_small(checkpoint, *index);
  }
  if (const StoredTensor* smoothing = weight.stored[WeightPart::column_scales];
      smoothing != nullptr && layout_.is_quantized()) {
    column_scales_ = read_small(checkpoint, *smoothing);
  }
}

bool WeightReader::has_every_group() const {
  return std::ranges::all_of(group_index_, [&](float group) {
    return group >= 0 && group < static_cast<float>(layout_.scales->columns);
  });
}

// Calls apply(value, its tile's number) on each value, from a plane with the scales' grid.
template <class Apply>
void WeightReader::spread(PlaneReader& reader, size_t expert, const Window& window,
                          std::span<float> values, Apply apply) const {
  const size_t width = layout_.tile.columns == 0 ? layout_.elements.columns : layout_.tile.columns;
  const size_t top = layout_.scale_row(window.row);
  const size_t left = group_index_.empty() ? window.column / width : 0;
  const size_t across = group_index_.empty()
                            ? (window.column + window.columns - 1) / width - left + 1
                            : layout_.scales->columns;
  const std::vector<float> grid = reader.read(
      expert, {top, layout_.scale_row(window.row + window.rows - 1) - top + 1, left, across});
  for (size_t row = 0; row < window.rows; ++row) {
    const float* tiles = &grid[(layout_.scale_row(window.row + row) - top) * across];
    float* line = &values[row * window.columns];
    for (size_t i = 0; i < window.columns && !group_index_.empty(); ++i) {
      const float group = group_index_[window.column + i];
      const bool exists = group >= 0 && group < static_cast<float>(across);
      apply(line[i], exists ? tiles[static_cast<size_t>(group)] : NAN);
    }
    for (size_t i = 0, tile = 0; i < window.columns && group_index_.empty(); ++tile) {
      const size_t end = std::min((left + tile + 1) * width - window.column, window.columns);
      for (const float number = tiles[tile]; i < end; ++i) {
        apply(line[i], number);
      }
    }
  }
}

std::vector<float> WeightReader::codes(size_t expert, const Window& window) {
  return elements_.read(expert, window);
}

std::vector<float> WeightReader::unscaled(size_t expert, const Window& window) {
  std::vector<float> values = codes(expert, window);
  const float offset = layout_.zero_offset;
  if (zero_points_) {
    // Less one, the zero point 0 is stored as the largest code.
    const float wrap = offset == 1 ? static_cast<float>(1U << layout_.elements.bits) : INFINITY;
    spread(*zero_points_, expert, window, values,
           [=](float& value, float zero) { value -= zero + offset == wrap ? 0 : zero + offset; });
  } else if (offset != 0) {
    std::ranges::for_each(values, [=](float& value) { value -= offset; });
  }
  return values;
}

std::vector<float> WeightReader::scales(size_t expert, const Window& window) {
  std::vector<float> values(window.rows * window.columns, 1);
  if (scales_) {
    spread(*scales_, expert, window, values, [](float& value, float scale) { value = scale; });
  }
  return values;
}

float WeightReader::global_scale(size_t expert, size_t row) const {
  const Plane& plane = *layout_.global_scales;
  return global_scales_[(plane.experts == 1 ? 0 : expert) * plane.rows +
                        row * plane.rows / layout_.elements.rows];
}

// Empty unless these are whole rows of NVFP4 with no negative scale, whose sign kernels ignore.
std::vector<float> WeightReader::nvfp4_values(size_t expert, const Window& window) {
  const Plane& plane = layout_.elements;
  if (!layout_.is_fp4() || layout_.scales->coding != Coding::e4m3 || layout_.tile != Tile{1, 16} ||
      plane.transposed || window.columns != plane.columns || plane.columns % 16 != 0 ||
      zero_points_ || !group_index_.empty() || !column_scales_.empty() || global_scales_.empty() ||
      layout_.global_scales->rows != 1) {
    return {};
  }
  const size_t first = (expert * plane.rows + window.row) * plane.columns;
  const size_t count = window.rows * plane.columns;
  const std::span<const uint8_t> block_scales = scales_->bytes(first / 16, count / 16);
  if (std::ranges::max(block_scales) > 0x7F) {
    return {};
  }
  const float global = global_scale(expert, 0);
  std::vector<float> values(count);
  dequantize_nvfp4(elements_.bytes(first / 2, count / 2), block_scales,
                   global_divides_ ? global : 1 / global, values, 1);
  return values;
}

std::vector<float> WeightReader::values(size_t expert, const Window& window) {
  if (window.rows == 0 || window.columns == 0) {
    return {};
  }
  if (std::vector<float> fast = nvfp4_values(expert, window); !fast.empty()) {
    return fast;
  }
  std::vector<float> values = unscaled(expert, window);
  if (scales_) {
    spread(*scales_, expert, window, values, [](float& value, float scale) { value *= scale; });
  }
  for (size_t row = 0; row < window.rows && !global_scales_.empty(); ++row) {
    const float stored = global_scale(expert, window.row + row);
    const float factor = global_divides_ ? 1 / stored : stored;
    std::ranges::for_each(std::span(values).subspan(row * window.columns, window.columns),
                          [=](float& value) { value *= factor; });
  }
  for (size_t i = 0; i < values.size() && !column_scales_.empty(); ++i) {
    values[i] *= column_scales_[window.column + i % window.columns];
  }
  return values;
}

std::vector<Window> windows_over(size_t rows, size_t columns, bool by_rows, bool by_columns) {
  // Where lines run both ways, each costs a read, so a window is square and larger.
  constexpr size_t side = 768;
  size_t height = side;
  size_t width = side;
  if (!by_columns) {
    width = std::min(columns, longest_row);
    height = values_at_once / std::max<size_t>(width, 1);
  } else if (!by_rows) {
    height = std::min(rows, values_at_once / 32);
    width = values_at_once / std::max<size_t>(height, 1) / 32 * 32;
  }
  height = std::max<size_t>(height, 1);
  std::vector<Window> windows;
  for (size_t row = 0; row < rows; row += height) {
    for (size_t column = 0; column < columns; column += width) {
      windows.push_back(
          {row, std::min(height, rows - row), column, std::min(width, columns - column)});
    }
  }
  return windows;
}

}  // namespace quantgate
