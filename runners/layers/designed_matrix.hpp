#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "core/safetensors.hpp"
#include "runners/checkpoint/scheme.hpp"

namespace quantgate {

// A designed model's tokens lie in ranges of this many. After each it writes the next of its range.
inline constexpr size_t tokens_in_a_range = 256;

// A matrix as its format holds it: value = (level of its code - zero point) * scale * global.
struct MatrixCodes {
  std::vector<uint8_t> draws;    // one for each value, to look up in the next two
  std::vector<float> levels;     // 256, rising
  std::vector<uint16_t> stored;  // the code of each
  TensorShape grid;              // of the scales
  std::vector<float> scales;
  std::vector<float> zero_points;
  float global = 1;
};

// A weight that is drawn in its format's own numbers, and so loses nothing to it. It is made anew
// whenever it is wanted, since all of a layer's experts would not fit in memory.
struct DesignedMatrix {
  enum class Role { projection, embedding, head };

  std::string module;  // as the checkpoint names it
  size_t rows;
  size_t columns;
  const Scheme* scheme;  // null: BF16
  uint64_t seed;
  Role role = Role::projection;

  MatrixCodes codes() const;

  // `misread` may change the codes first. A projection keeps its input's size.
  std::vector<float> values(const std::function<void(MatrixCodes&)>& misread = {}) const;

  // It multiplies when decoding. Projections that an engine fuses have the same.
  float input_scale() const;

  std::string format() const;  // "NVFP4, nvfp4 activations"
};

// By what follows the module's name, as its scheme's loader reads them. Throws CheckError for a
// scheme that cannot be written.
Tensors stored_tensors(const DesignedMatrix& matrix);

}  // namespace quantgate
