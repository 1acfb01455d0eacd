#include "reference/scale_layout.hpp"

#include <stdexcept>

namespace quantgate {
namespace {

constexpr size_t tile = 4;

}  // namespace

ScaleCell swizzled(ScaleCell cell, size_t groups) {
  const size_t in_tile = cell.group * tile + cell.token % tile;
  return {cell.token - cell.token % tile + in_tile / groups, cell.head, in_tile % groups};
}

std::vector<size_t> v_scale_swizzle(const ScaleGrid& grid) {
  if (grid.tokens % tile != 0) {
    throw std::invalid_argument("the V-scale swizzle needs a multiple of 4 tokens");
  }
  std::vector<size_t> stored_at(grid.cells());
  for (size_t i = 0; i < stored_at.size(); ++i) {
    stored_at[i] = grid.index(swizzled(grid.cell(i), grid.groups));
  }
  return stored_at;
}

std::vector<size_t> inverse_permutation(const std::vector<size_t>& permutation) {
  std::vector<size_t> inverse(permutation.size());
  for (size_t i = 0; i < permutation.size(); ++i) {
    inverse.at(permutation[i]) = i;
  }
  return inverse;
}

size_t TiledScales::size() const {
  if (tiling == ScaleTiling::row_major) {
    return rows * columns;
  }
  return round_up(rows, tiling == ScaleTiling::tiles_128x4 ? 128 : 8) * round_up(columns, tile);
}

size_t TiledScales::index(size_t row, size_t column) const {
  const size_t tiles_across = round_up(columns, tile) / tile;
  switch (tiling) {
    case ScaleTiling::tiles_128x4:
      return (row / 128 * tiles_across + column / tile) * 512 + row % 32 * 16 +
             row % 128 / 32 * tile + column % tile;
    case ScaleTiling::tiles_8x4:
      return (row / 8 * tiles_across + column / tile) * 32 + row % 8 * tile + column % tile;
    default:
      return row * columns + column;
  }
}

}  // namespace quantgate
