#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "reference/encoding.hpp"
#include "reference/scale_layout.hpp"

namespace quantgate {

struct WeightFormat {
  Encoding encoding;
  ScaleTiling tiling = ScaleTiling::row_major;  // of planes only
};

// A quantized matrix [rows, columns], one row for each output. In planes, `bytes` holds the
// elements row by row, and then the tiled scales.
struct Weights {
  // Every byte is `fill`, and every global scale 1. The rows are `projections` equal parts, fused.
  // Throws std::invalid_argument on a shape that the format cannot hold.
  Weights(const WeightFormat& weight_format, size_t row_count, size_t column_count,
          size_t projections = 1, uint8_t fill = 0);

  WeightFormat format;
  size_t rows;
  size_t columns;
  std::vector<uint8_t> bytes;
  GlobalScales global;

  TiledScales scales() const {
    return {format.tiling, rows, columns / format.encoding.block.group_size};
  }
  size_t scales_offset() const { return rows * scales().columns * format.encoding.element_bytes(); }
  GroupPlace place(size_t group) const;

  void store(const Quantized& quantized);
  Quantized load() const;

  // The same as values. write() fits the global scales first.
  void write(std::span<const float> values);
  std::vector<float> read() const { return dequantize(load(), columns, global); }
};

// One call of a quantizer, of a checkpoint's weights or of a batch's activations.
struct Quantization {
  Weights weights;  // before the call, with the global scales for a kernel that takes them
  std::vector<float> x;
};

}  // namespace quantgate
