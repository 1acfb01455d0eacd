#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "reference/minifloat.hpp"

namespace quantgate {

// What a group's values are stored as. The peak is the element that its extreme value maps to.
enum class Element {
  fp4,   // E2M1; peak 6
  int8,  // -127 to 127; peak 127
  int4,  // -8 to 7; peak -8, so the scale carries the sign of the extreme
};

// How a group's scale follows from its extreme value.
enum class ScaleRule {
  nearest_e4m3,  // extreme / peak, rounded
  nearest_fp16,  // the same
  floor_e8m0,    // 2^(floor(log2 |extreme|) - 2), as the MX specification has it for E2M1
};

// Groups of consecutive values that share a scale, with one library's conventions.
struct BlockFormat {
  std::string_view name;
  size_t group_size;
  Element element;
  ScaleRule scale_rule;
  Ties element_ties = Ties::to_even;
  Ties scale_ties = Ties::to_even;
  bool elements_use_unrounded_scale = false;
  float scale_instead_of_zero = 0;

  float peak() const;
};

inline constexpr BlockFormat ggml_nvfp4{.name = "nvfp4",
                                        .group_size = 16,
                                        .element = Element::fp4,
                                        .scale_rule = ScaleRule::nearest_e4m3,
                                        .element_ties = Ties::toward_zero,
                                        .scale_ties = Ties::away_from_zero};
inline constexpr BlockFormat ggml_mxfp4{.name = "mxfp4",
                                        .group_size = 32,
                                        .element = Element::fp4,
                                        .scale_rule = ScaleRule::floor_e8m0,
                                        .element_ties = Ties::toward_zero};
inline constexpr BlockFormat ggml_q8_0{.name = "q8_0",
                                       .group_size = 32,
                                       .element = Element::int8,
                                       .scale_rule = ScaleRule::nearest_fp16,
                                       .element_ties = Ties::away_from_zero,
                                       .elements_use_unrounded_scale = true};
inline constexpr BlockFormat ggml_q4_0{.name = "q4_0",
                                       .group_size = 32,
                                       .element = Element::int4,
                                       .scale_rule = ScaleRule::nearest_fp16,
                                       .element_ties = Ties::upward,
                                       .elements_use_unrounded_scale = true};
inline constexpr BlockFormat compressed_tensors_nvfp4{.name = "nvfp4",
                                                      .group_size = 16,
                                                      .element = Element::fp4,
                                                      .scale_rule = ScaleRule::nearest_e4m3,
                                                      .scale_instead_of_zero = 0.125F};

// A quantized tensor, whatever its byte layout: value = element * scale / global_scale.
struct Quantized {
  std::vector<float> scales;    // one a group
  std::vector<float> elements;  // one a value
  float global_scale = 1;
};

// `values` must be finite and fill whole groups.
Quantized quantize(const BlockFormat& format, std::span<const float> values,
                   float global_scale = 1);
std::vector<float> dequantize(const Quantized& quantized);

// All that a correct writer may do with one group, at a global scale of 1. Correct writers differ
// in how they break ties and in whether they divide or multiply by a reciprocal; so within
// `rounding_slack` of a rounding boundary, either neighbour is right.
struct Tolerance {
  std::vector<float> scales;
  double squared_error = 0;  // the largest
};
inline constexpr double rounding_slack = 0x1p-20;  // relative: 8 to 16 float ulps

Tolerance tolerance_for(const BlockFormat& format, std::span<const float> group);

}  // namespace quantgate
