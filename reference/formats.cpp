#include "reference/formats.hpp"

#include <array>

namespace quantgate {

std::span<const Format> all_formats() {
  using enum Format::Use;
  constexpr bool global_scales = true;
  static constexpr auto formats = std::to_array<Format>({
      {nvfp4, caches | weights | quantizers, global_scales},
      {mxfp4, caches | weights | quantizers},
      {mxfp8, weights | quantizers},
      {plain_fp8, caches | weights | quantizers | latents, global_scales},
      {plain_fp8_e5m2, caches, global_scales},
      {fp8_block, weights | quantizers, global_scales},
      {ggml_q8_0, caches | weights},
      {ggml_q4_0, caches | weights},
      {plain_f16, caches | weights},
      {plain_bf16, caches | weights | latents | states},
      {{.name = "nvfp4-4over6",
        .group_size = 16,
        .element = Element::fp4,
        .scale_rule = ScaleRule::nearest_e4m3,
        .four_over_six = true}},
      {{"mxfp4-block16", 16, Element::fp4, ScaleRule::ceil_e8m0}},
  });
  return formats;
}

}  // namespace quantgate
