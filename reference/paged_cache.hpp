#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "reference/encoding.hpp"
#include "reference/scale_layout.hpp"

namespace quantgate {

enum class Side { k, v };
inline constexpr std::array both_sides = {Side::k, Side::v};
std::string_view name_of(Side side);  // "K" or "V"

// The order of a page's rows.
enum class RowOrder {
  nhd,  // token by token
  hnd,  // head by head
};

// Everything that a writer and a reader must agree on.
struct CacheFormat {
  Encoding encoding;
  RowOrder order = RowOrder::nhd;
  bool v_scales_swizzled = false;
};

struct PagedShape {
  size_t pages;
  size_t page_size;  // in tokens
  size_t heads;
  size_t head_size;

  size_t slots() const { return pages * page_size; }
  size_t token_values() const { return heads * head_size; }
  size_t values() const { return slots() * token_values(); }  // of one side
  CacheShape flat() const { return {slots(), heads, head_size}; }
};

// A KV cache in one buffer. A page holds its K side and then its V side. In planes, that is vLLM's
// page: K elements, K scales, V elements, V scales. Slot s is token s % page_size of page
// s / page_size.
struct PagedCache {
  // Every byte is `fill`, and every global scale 1. Throws std::invalid_argument on a shape that
  // the format cannot hold.
  PagedCache(const CacheFormat& cache_format, const PagedShape& paged_shape, uint8_t fill = 0);

  CacheFormat format;
  PagedShape shape;
  std::vector<uint8_t> bytes;
  std::array<GlobalScales, 2> global_scales;  // of a matrix with one row a slot

  GlobalScales& global(Side side) { return global_scales.at(static_cast<size_t>(side)); }
  const GlobalScales& global(Side side) const {
    return global_scales.at(static_cast<size_t>(side));
  }

  ScaleGrid grid() const { return ScaleGrid::of(shape.flat(), format.encoding.block.group_size); }
  size_t side_bytes() const;  // of one page
  GroupPlace place(Side side, ScaleCell cell) const;

  // Whole tokens, in the order token, head, channel, for consecutive slots.
  void store(Side side, const Quantized& tokens, size_t first_slot = 0);
  Quantized load(Side side, size_t first_slot, size_t tokens) const;
  Quantized load(Side side) const { return load(side, 0, shape.slots()); }

  // The same as values, through the global scales.
  void write(Side side, std::span<const float> tokens, size_t first_slot = 0);
  std::vector<float> read(Side side, size_t first_slot, size_t tokens) const;
  std::vector<float> read(Side side) const { return read(side, 0, shape.slots()); }
};

// One call of a KV-cache writer. Token i goes to slots[i], or nowhere if that is negative.
struct PagedWrite {
  PagedCache cache;      // before the call
  std::vector<float> k;  // [tokens, heads, head_size]
  std::vector<float> v;
  std::vector<int64_t> slots;
  size_t pages_before = 0;  // in the pool, ahead of the cache's own; they are never touched

  std::span<const float> rows(Side side) const { return side == Side::k ? k : v; }
};

// So many pages reach past what an offset of 32 bits can, whether it counts bytes or BF16 values.
inline size_t pages_in_4_gib(const PagedCache& cache) {
  return 1 + (size_t{1} << 32) / (2 * cache.side_bytes());
}

// The cache after a correct writer's call.
PagedCache write_tokens(const PagedWrite& call);

}  // namespace quantgate
