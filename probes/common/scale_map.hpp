#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reference/scale_layout.hpp"

// Finding where each scale lands, knowing nothing of the writer. Over a few passes each cell is
// given scales that spell its own index, one base-8 digit a pass and then a check digit. The digits
// are powers of two, which every scale format holds exactly.
namespace quantgate {

size_t passes_needed(const ScaleGrid& grid);
float marker_scale(const ScaleGrid& grid, size_t pass, size_t cell);

struct ScaleMap {
  enum class Kind { identity, swizzle, inverse_swizzle, permutation, lossy };

  ScaleGrid grid;

  // For each cell of the cache, the cell whose scale it holds; none if it spells no index.
  std::vector<std::optional<size_t>> source;

  // `passes` holds the scales read back after each pass. Throws DataError on wrong sizes.
  static ScaleMap recover(const ScaleGrid& grid, const std::vector<std::vector<float>>& passes);

  Kind kind() const;
  size_t misplaced() const;
  size_t lost() const;  // scales that are nowhere in the cache

  // A table of the four tokens around the first misplaced scale. `noun` is what a token is.
  std::vector<std::string> draw(std::string_view noun = "token") const;
};

std::string_view name_of(ScaleMap::Kind kind);

}  // namespace quantgate
