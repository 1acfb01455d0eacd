#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runners/checkpoint/checkpoint.hpp"

namespace quantgate {

// How many weights share a scale. 0 is all the rows, or all the columns.
struct Tile {
  size_t rows = 0;
  size_t columns = 0;

  // Of the scales of such a matrix.
  TensorShape grid(size_t matrix_rows, size_t matrix_columns) const;
  bool operator==(const Tile&) const = default;
};

// What config.json and hf_quant_config.json say, whichever library wrote them.
struct ModelConfig {
  explicit ModelConfig(const Checkpoint& checkpoint);

  Json text;                // of the language model: text_config, where there is one
  std::string method;       // "compressed-tensors, nvfp4-pack-quantized"
  std::vector<Tile> tiles;  // one for each scheme; none if it does not say
  bool declares_quantization = false;
  bool declares_ue8m0 = false;
  bool has_6_bit_weights = false;
  bool transforms_weights = false;  // by rotating them, before they are quantized

  std::optional<size_t> size(std::string_view key) const;
};

}  // namespace quantgate
