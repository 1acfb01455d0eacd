#pragma once

#include <optional>
#include <string>

#include "core/json.hpp"
#include "core/safetensors.hpp"

namespace quantgate {

// How many weights share a scale. 0 is all the rows, or all the columns.
struct Tile {
  size_t rows = 0;
  size_t columns = 0;

  // Of the scales of such a matrix.
  TensorShape grid(size_t matrix_rows, size_t matrix_columns) const;
  bool operator==(const Tile&) const = default;
};

// Whose loader reads the checkpoint. Each has its own names for the tensors of a weight.
enum class Loader { compressed_tensors, modelopt, fp8, mxfp4, awq, gptq, ggml, unknown };

enum class NumberKind { unquantized, floats, integers, ggml_blocks };

// What a quantization config promises of one weight.
struct Scheme {
  Loader loader = Loader::unknown;
  std::string name;  // as the config has it: "W4A16_NVFP4"
  bool is_known = true;
  NumberKind numbers = NumberKind::floats;
  size_t bits = 0;  // 0 where the config does not say
  std::optional<Tile> tile;
  bool e8m0_scales = false;
  bool global_scale = false;
  bool input_scale = false;
  bool zero_points = false;
  bool zero_points_less_one = false;  // as GPTQ's first format stores them
  bool group_index = false;
  bool compensates = false;   // for its rounding errors, by moving other weights, as GPTQ does
  bool may_be_dense = false;  // calibrated, and saved before it was compressed

  // What a kernel rounds the layer's input to: nvfp4, mxfp4, mxfp8, int8, fp8, or fp8-block in
  // groups of 128. Empty for nothing. Without `input_scale`, each token has its own scale.
  std::string activations;
};

// `layer` has a quant_algo, and maybe a group_size.
Scheme modelopt_scheme(const Json& layer);

// Of one of `config`'s config_groups.
Scheme compressed_tensors_scheme(const Json& group, const Json& config);

Scheme fp8_scheme(const Json& config);
Scheme mxfp4_scheme(Loader loader);

// AWQ's or GPTQ's. A layer's own settings override the config's.
Scheme integer_scheme(Loader loader, const Json& config, const Json& layer);

}  // namespace quantgate
