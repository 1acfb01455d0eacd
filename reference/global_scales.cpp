#include "reference/global_scales.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace quantgate {
namespace {

size_t tiles_in(size_t size, size_t tile) {
  return tile == 0 ? 1 : (size + tile - 1) / tile;
}

// Calls visit(tile, start, size) on each run of values that shares a scale, in order.
template <class Visit>
void for_each_run(const GlobalScales& global, size_t values, size_t columns, Visit visit) {
  if (columns == 0 || values % columns != 0) {
    throw std::invalid_argument("the values do not fill whole rows");
  }
  const size_t width = global.tile_columns == 0 ? columns : global.tile_columns;
  const size_t rows = values / columns;
  const size_t tile_rows = global.tile_rows == 0 ? rows : global.tile_rows;
  const size_t height = width >= columns ? tile_rows : 1;  // whole rows follow one another
  for (size_t row = 0; row < rows; row += height) {
    for (size_t column = 0; column < columns; column += width) {
      visit(global.tile_of(row, column, columns), row * columns + column,
            std::min(width, columns - column) * std::min(height, rows - row));
    }
  }
}

}  // namespace

size_t GlobalScales::tiles(size_t rows, size_t columns) const {
  return tiles_in(rows, tile_rows) * tiles_in(columns, tile_columns);
}

size_t GlobalScales::tile_of(size_t row, size_t column, size_t columns) const {
  return (tile_rows == 0 ? 0 : row / tile_rows) * tiles_in(columns, tile_columns) +
         (tile_columns == 0 ? 0 : column / tile_columns);
}

float GlobalScales::multiplier(size_t tile) const {
  const float value = values.empty() ? 1 : values.at(tile);
  return sense == GlobalSense::multiplies ? value : 1 / value;
}

float GlobalScales::divisor(size_t tile) const {
  const float value = values.empty() ? 1 : values.at(tile);
  return sense == GlobalSense::divides ? value : 1 / value;
}

void GlobalScales::set_multipliers(std::vector<float> multipliers) {
  values = std::move(multipliers);
  for (float& value : values) {
    value = sense == GlobalSense::multiplies ? value : 1 / value;
  }
}

void fit(GlobalScales& global, const BlockFormat& format, std::span<const float> values,
         size_t columns) {
  std::vector<float> largest(global.tiles(values.size() / std::max<size_t>(columns, 1), columns));
  for_each_run(global, values.size(), columns, [&](size_t tile, size_t start, size_t size) {
    for (const float value : values.subspan(start, size)) {
      largest[tile] = std::max(largest[tile], std::abs(value));
    }
  });
  const double largest_scale = format.scale_rule == ScaleRule::nearest_e4m3 ? e4m3.largest() : 1;
  const auto reach = static_cast<float>(std::abs(format.peak()) * largest_scale);
  global.values.clear();
  for (const float amax : largest) {
    // The second form is compressed-tensors', to the last bit.
    const float scale = global.sense == GlobalSense::multiplies ? amax / reach : reach * (1 / amax);
    global.values.push_back(amax == 0 ? 1 : scale);
  }
}

Quantized quantize(const BlockFormat& format, std::span<const float> values, size_t columns,
                   const GlobalScales& global) {
  if (columns % format.group_size != 0) {
    throw std::invalid_argument("the rows do not hold whole groups");
  }
  Quantized whole;
  whole.elements.reserve(values.size());
  for_each_run(global, values.size(), columns, [&](size_t tile, size_t start, size_t size) {
    const Quantized run = quantize(format, values.subspan(start, size), global.divisor(tile));
    whole.scales.insert(whole.scales.end(), run.scales.begin(), run.scales.end());
    whole.elements.insert(whole.elements.end(), run.elements.begin(), run.elements.end());
  });
  return whole;
}

std::vector<float> dequantize(Quantized quantized, size_t columns, const GlobalScales& global) {
  std::vector<float> values = std::move(quantized.elements);
  const size_t group_size = values.size() / std::max<size_t>(quantized.scales.size(), 1);
  for_each_run(global, values.size(), columns, [&](size_t tile, size_t start, size_t size) {
    const float outer = global.values.empty() ? 1 : global.values.at(tile);
    for (size_t group = start / group_size; group * group_size < start + size; ++group) {
      const float inner = quantized.scales[group];
      const float scale = global.sense == GlobalSense::multiplies ? inner * outer : inner / outer;
      for (float& value : std::span(values).subspan(group * group_size, group_size)) {
        value *= scale;
      }
    }
  });
  return values;
}

}  // namespace quantgate
