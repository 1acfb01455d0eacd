#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "reference/minifloat.hpp"

namespace quantgate {

// What a group's values are stored as. The peak is the element that its extreme value maps to.
enum class Element {
  fp4,       // E2M1; peak 6
  int8,      // -127 to 127; peak 127
  int4,      // -8 to 7; peak -8, so the scale carries the sign of the extreme
  fp8_e4m3,  // peak 448
  fp8_e5m2,  // peak 57344
  float16,
  bfloat16,
};

// Null for the integers.
const MiniFloat* minifloat_of(Element element);
size_t bits_of(Element element);

// How a group's scale follows from its extreme value, of magnitude a. P is the largest power of two
// that an element holds.
enum class ScaleRule {
  nearest_e4m3,  // extreme / peak, rounded
  nearest_fp16,  // the same
  floor_e8m0,    // a / P, down to a power of two: the MX specification, and ggml
  ceil_e8m0,     // a / peak, up to a power of two: FlashInfer and cuBLAS
  eased_e8m0,    // 8/7 a / P, down to a power of two: vLLM's MXFP4
  exact_fp32,    // extreme / peak: dynamic FP8 activations
  none,          // always 1, and not stored
};

bool is_e8m0(ScaleRule rule);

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
  bool four_over_six = false;    // NVFP4: a group may take a peak of 4, where that loses less
  float smallest_scale = 0;      // torchao keeps NVFP4's scales out of the subnormals
  bool divides_in_bf16 = false;  // and so rounds twice, as PyTorch code on BF16 tensors does

  // How near a rounding boundary, relatively, either neighbour is right.
  double slack() const;

  float peak() const;
  bool has_scales() const { return scale_rule != ScaleRule::none; }

  // The nearest element, saturating.
  float round_element(double ratio) const;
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

inline constexpr BlockFormat nvfp4{"nvfp4", 16, Element::fp4, ScaleRule::nearest_e4m3};
inline constexpr BlockFormat mxfp4{"mxfp4", 32, Element::fp4, ScaleRule::ceil_e8m0};
inline constexpr BlockFormat mxfp8{"mxfp8", 32, Element::fp8_e4m3, ScaleRule::ceil_e8m0};

// With no scales, a group is only the unit in which values are stored and judged.
inline constexpr BlockFormat plain_fp8{"fp8", 16, Element::fp8_e4m3, ScaleRule::none};
inline constexpr BlockFormat plain_fp8_e5m2{"fp8-e5m2", 16, Element::fp8_e5m2, ScaleRule::none};
inline constexpr BlockFormat fp8_block{"fp8-block", 16, Element::fp8_e4m3, ScaleRule::none};
inline constexpr BlockFormat plain_f16{"f16", 16, Element::float16, ScaleRule::none};
inline constexpr BlockFormat plain_bf16{"bf16", 16, Element::bfloat16, ScaleRule::none};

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

// The value that a group's scale is rounded from.
float unrounded_scale(const BlockFormat& format, std::span<const float> group);

// All that a correct writer may do with one group, at a global scale of 1. Correct writers differ
// in how they break ties and in whether they divide or multiply by a reciprocal; so within the
// format's slack() of a rounding boundary, either neighbour is right.
struct Tolerance {
  std::vector<float> scales;
  double squared_error = 0;  // the largest
};
inline constexpr double rounding_slack = 0x1p-20;  // relative: 8 to 16 float ulps

Tolerance tolerance_for(const BlockFormat& format, std::span<const float> group);

}  // namespace quantgate
