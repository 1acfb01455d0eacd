#include "reference/scale_layout.hpp"

#include <stdexcept>

namespace quantgate {

std::vector<size_t> v_scale_swizzle(const ScaleGrid& grid) {
  constexpr size_t tile = 4;
  if (grid.tokens % tile != 0) {
    throw std::invalid_argument("the V-scale swizzle needs a multiple of 4 tokens");
  }
  std::vector<size_t> stored_at(grid.cells());
  for (size_t i = 0; i < stored_at.size(); ++i) {
    const auto [token, head, group] = grid.cell(i);
    const size_t in_tile = group * tile + token % tile;
    stored_at[i] =
        grid.index({token - token % tile + in_tile / grid.groups, head, in_tile % grid.groups});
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

}  // namespace quantgate
