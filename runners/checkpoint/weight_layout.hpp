#pragma once

#include "runners/checkpoint/model_config.hpp"
#include "runners/checkpoint/module_name.hpp"
#include "runners/checkpoint/plane.hpp"
#include "runners/checkpoint/stored_weight.hpp"

namespace quantgate {

// Rows are read whole, and no model has longer ones.
inline constexpr size_t longest_row = size_t{1} << 19;

// How a weight's tensors hold it, as their own types and shapes show:
//   value = (element - zero point) * scale * global scale * column's scale
struct WeightLayout {
  enum class State {
    readable,
    buffer,       // of integers, and no weight: a mask, or a table of ids
    no_elements,  // the folder has only its other parts
    no_scales,    // its sizes are known
    misfit,       // likewise, and `trouble` says which part does not fit them
    not_understood,
  };
  State state = State::readable;
  std::string trouble;

  NumberKind numbers = NumberKind::unquantized;
  bool is_stack = false;  // of experts
  Plane elements;         // its sizes are the weight's. A vector is one column.
  std::optional<Plane> scales;
  std::optional<Plane> zero_points;
  std::optional<Plane> global_scales;  // for each expert, or each half of its rows
  Tile tile;
  std::vector<size_t> chunks;  // of rows that were quantized apart, and then joined
  float zero_offset = 0;       // added to the zero points, or in their place

  bool is_readable() const { return state == State::readable; }
  bool has_sizes() const {
    return is_readable() || state == State::no_scales || state == State::misfit;
  }
  bool is_quantized() const { return numbers != NumberKind::unquantized; }
  bool is_fp4() const { return has_sizes() && elements.coding == Coding::e2m1; }

  // The row of the scales that a row of the weights takes.
  size_t scale_row(size_t row) const;

  std::string format() const;  // "NVFP4", "INT4", "BF16"
};

// `scheme` settles only what the tensors leave open, such as the bits of packed integers.
WeightLayout lay_out(const Checkpoint& checkpoint, const ModelConfig& config,
                     const StoredWeight& weight, const ModulePlace& place, const Scheme* scheme);

// Of its scales, where they are numbers: bare bytes are E4M3 under a global scale, and else E8M0.
std::optional<Coding> scale_coding(const StoredWeight& weight);

}  // namespace quantgate
