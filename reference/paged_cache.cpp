#include "reference/paged_cache.hpp"

#include <stdexcept>

#include "reference/ggml_blocks.hpp"

namespace quantgate {
namespace {

// Gives the places of consecutive groups, working out a row's address once for all its groups.
class Walk {
 public:
  Walk(const PagedCache& cache, Side side, size_t first_slot, size_t tokens)
      : cache_(cache),
        side_(side),
        cell_{first_slot, 0, 0},
        groups_(cache.grid().groups),
        scale_bytes_(cache.format.encoding.scale_bytes()),
        element_bytes_(cache.format.encoding.element_bytes()),
        in_line_(cache.format.encoding.packing == Packing::planes &&
                 !(side == Side::v && cache.format.v_scales_swizzled)) {
    if (first_slot + tokens > cache.shape.slots()) {
      throw std::out_of_range("a slot is outside the cache");
    }
  }

  GroupPlace operator()(size_t /*the next group*/) {
    place_ = in_line_ && cell_.group > 0
                 ? GroupPlace{place_.scale + scale_bytes_, place_.elements + element_bytes_}
                 : cache_.place(side_, cell_);
    if (++cell_.group == groups_) {
      const bool last_head = cell_.head + 1 == cache_.shape.heads;
      cell_ =
          last_head ? ScaleCell{cell_.token + 1, 0, 0} : ScaleCell{cell_.token, cell_.head + 1, 0};
    }
    return place_;
  }

 private:
  const PagedCache& cache_;
  Side side_;
  ScaleCell cell_;
  size_t groups_;
  size_t scale_bytes_;
  size_t element_bytes_;
  bool in_line_;
  GroupPlace place_{};
};

}  // namespace

std::string_view name_of(Side side) {
  return side == Side::k ? "K" : "V";
}

PagedCache::PagedCache(const CacheFormat& cache_format, const PagedShape& paged_shape, uint8_t fill)
    : format(cache_format), shape(paged_shape) {
  const Encoding& encoding = format.encoding;
  const size_t unit = encoding.packing == Packing::ggml_blocks ? ggml_block_values(encoding.block)
                                                               : encoding.block.group_size;
  if (shape.values() == 0 || shape.head_size % unit != 0) {
    throw std::invalid_argument("a cache's heads must hold whole groups");
  }
  if (format.v_scales_swizzled && shape.page_size % 4 != 0) {
    throw std::invalid_argument("the V-scale swizzle needs a multiple of 4 tokens");
  }
  bytes.assign(shape.pages * 2 * side_bytes(), fill);
  for (GlobalScales& scales : global_scales) {
    scales.sense = encoding.global_sense;
    scales.tile_columns = encoding.global_scope == GlobalScope::head ? shape.head_size : 0;
    if (encoding.global_scope != GlobalScope::none) {
      scales.values.assign(scales.tiles(1, shape.token_values()), 1);
    }
  }
}

size_t PagedCache::side_bytes() const {
  return shape.page_size * shape.heads * grid().groups * format.encoding.group_bytes();
}

GroupPlace PagedCache::place(Side side, ScaleCell cell) const {
  const Encoding& encoding = format.encoding;
  const size_t groups = grid().groups;
  const size_t page = cell.token / shape.page_size;
  const size_t start = (2 * page + static_cast<size_t>(side)) * side_bytes();
  const auto in_page = [&](ScaleCell at) {
    const size_t token = at.token - page * shape.page_size;
    const size_t row = format.order == RowOrder::nhd ? token * shape.heads + at.head
                                                     : at.head * shape.page_size + token;
    return row * groups + at.group;
  };
  const size_t elements = in_page(cell);
  const size_t scale =
      side == Side::v && format.v_scales_swizzled ? in_page(swizzled(cell, groups)) : elements;
  if (encoding.packing == Packing::ggml_blocks) {
    return {start + ggml_place(encoding, scale).scale,
            start + ggml_place(encoding, elements).elements};
  }
  const size_t plane = shape.page_size * shape.heads * groups * encoding.element_bytes();
  return {start + plane + scale * encoding.scale_bytes(),
          start + elements * encoding.element_bytes()};
}

void PagedCache::store(Side side, const Quantized& tokens, size_t first_slot) {
  if (tokens.elements.size() % shape.token_values() != 0 ||
      tokens.elements.size() != tokens.scales.size() * format.encoding.block.group_size) {
    throw std::invalid_argument("a cache stores whole tokens");
  }
  const size_t count = tokens.elements.size() / shape.token_values();
  format.encoding.store(tokens, bytes, Walk(*this, side, first_slot, count));
}

Quantized PagedCache::load(Side side, size_t first_slot, size_t tokens) const {
  return format.encoding.load(tokens * shape.heads * grid().groups, bytes,
                              Walk(*this, side, first_slot, tokens));
}

void PagedCache::write(Side side, std::span<const float> tokens, size_t first_slot) {
  store(side, quantize(format.encoding.block, tokens, shape.token_values(), global(side)),
        first_slot);
}

std::vector<float> PagedCache::read(Side side, size_t first_slot, size_t tokens) const {
  return dequantize(load(side, first_slot, tokens), shape.token_values(), global(side));
}

PagedCache write_tokens(const PagedWrite& call) {
  PagedCache cache = call.cache;
  const size_t width = cache.shape.token_values();
  for (const Side side : both_sides) {
    if (call.rows(side).size() != call.slots.size() * width) {
      throw std::invalid_argument("a write needs one token of K and of V for each slot");
    }
    for (size_t i = 0; i < call.slots.size(); ++i) {
      if (call.slots[i] >= 0) {
        cache.write(side, call.rows(side).subspan(i * width, width), call.slots[i]);
      }
    }
  }
  return cache;
}

}  // namespace quantgate
