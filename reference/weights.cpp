#include "reference/weights.hpp"

#include <stdexcept>

#include "reference/ggml_blocks.hpp"

namespace quantgate {

Weights::Weights(const WeightFormat& weight_format, size_t row_count, size_t column_count,
                 size_t projections, uint8_t fill)
    : format(weight_format), rows(row_count), columns(column_count) {
  const Encoding& encoding = format.encoding;
  const bool in_blocks = encoding.packing == Packing::ggml_blocks;
  const size_t unit = in_blocks ? ggml_block_values(encoding.block) : encoding.block.group_size;
  if (rows * columns * projections == 0 || columns % unit != 0 || rows % projections != 0) {
    throw std::invalid_argument("weights must hold whole groups and equal projections");
  }
  if (in_blocks && format.tiling != ScaleTiling::row_major) {
    throw std::invalid_argument("ggml's blocks have no scale tiles");
  }
  bytes.assign(scales_offset() + scales().size() * encoding.scale_bytes(), fill);
  global.sense = encoding.global_sense;
  switch (encoding.global_scope) {
    case GlobalScope::none:
      return;
    case GlobalScope::projection:
      global.tile_rows = rows / projections;
      break;
    case GlobalScope::channel:
      global.tile_rows = 1;
      break;
    case GlobalScope::block_128x128:
      global.tile_rows = global.tile_columns = 128;
      break;
    case GlobalScope::block_1x128:
      global.tile_rows = 1;
      global.tile_columns = 128;
      break;
    default:
      break;
  }
  global.values.assign(global.tiles(rows, columns), 1);
}

GroupPlace Weights::place(size_t group) const {
  const Encoding& encoding = format.encoding;
  if (encoding.packing == Packing::ggml_blocks) {
    return ggml_place(encoding, group);
  }
  const TiledScales tiled = scales();
  return {scales_offset() +
              tiled.index(group / tiled.columns, group % tiled.columns) * encoding.scale_bytes(),
          group * encoding.element_bytes()};
}

void Weights::store(const Quantized& quantized) {
  if (quantized.elements.size() != rows * columns ||
      quantized.scales.size() != rows * scales().columns) {
    throw std::invalid_argument("the values disagree with the weights' shape");
  }
  format.encoding.store(quantized, bytes, [&](size_t group) { return place(group); });
}

Quantized Weights::load() const {
  return format.encoding.load(rows * scales().columns, bytes,
                              [&](size_t group) { return place(group); });
}

void Weights::write(std::span<const float> values) {
  if (format.encoding.global_scope != GlobalScope::none) {
    fit(global, format.encoding.block, values, columns);
  }
  store(quantize(format.encoding.block, values, columns, global));
}

}  // namespace quantgate
