#pragma once

#include <cstddef>
#include <vector>

namespace quantgate {

inline size_t round_up(size_t size, size_t multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

// One side (K or V) of a cache, in row-major order: token, head, channel.
struct CacheShape {
  size_t tokens;
  size_t heads;
  size_t head_size;

  size_t token_values() const { return heads * head_size; }
  size_t values() const { return tokens * token_values(); }
};

struct ScaleCell {
  size_t token;
  size_t head;
  size_t group;
};

// The cache's scales, one a cell, in the same order.
struct ScaleGrid {
  size_t tokens;
  size_t heads;
  size_t groups;

  static ScaleGrid of(const CacheShape& shape, size_t group_size) {
    return {shape.tokens, shape.heads, shape.head_size / group_size};
  }

  size_t cells() const { return tokens * heads * groups; }
  size_t index(ScaleCell cell) const {
    return (cell.token * heads + cell.head) * groups + cell.group;
  }
  ScaleCell cell(size_t index) const {
    return {index / groups / heads, index / groups % heads, index % groups};
  }
};

// For each cell, the cell where its scale is stored under the V-scale swizzle of TensorRT-LLM's
// kernels: every 4 tokens of a head are stored group by group instead of token by token. The tokens
// must be a multiple of 4.
std::vector<size_t> v_scale_swizzle(const ScaleGrid& grid);
ScaleCell swizzled(ScaleCell cell, size_t groups);

std::vector<size_t> inverse_permutation(const std::vector<size_t>& permutation);

// The order of a weight matrix's scales. Tiles pad the rows to 128 or 8, and the columns to 4.
enum class ScaleTiling { row_major, tiles_128x4, tiles_8x4 };

struct TiledScales {
  ScaleTiling tiling;
  size_t rows;
  size_t columns;

  size_t size() const;  // with the padding
  size_t index(size_t row, size_t column) const;
};

}  // namespace quantgate
