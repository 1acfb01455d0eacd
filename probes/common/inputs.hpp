#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "core/random.hpp"
#include "reference/precision.hpp"
#include "reference/weights.hpp"

namespace quantgate {

enum class Input {
  gaussian,
  outlier_channels,  // two of each row's are 20 times larger
  mixed_magnitudes,  // each 16 values have a size of their own, from 0.5 to 32
};
std::string_view name_of(Input input);

// `count` BF16 values, in rows of `columns`, times `size`.
std::vector<float> draw(Random& random, size_t count, float size = 1, Input input = Input::gaussian,
                        size_t columns = 1);

// Moves BF16 activations off the rounding boundaries of the format that a kernel will quantize them
// to. Correct kernels part ways there, by far more than a reader's bound.
void avoid_ties(std::span<float> rows, size_t columns, const ActivationFormat& activations,
                float global_scale = 1);

// A value that the format keeps exactly, when it is the only one in its group or fills it.
float exact_activation(const ActivationFormat& activations);

// Of activations, only NVFP4's and static FP8's have a global scale.
bool has_global_scale(const ActivationFormat& activations);

// Whether one rounding to the format can cost much more than one to BF16.
bool is_coarse(const ActivationFormat& activations);

// At least `columns`: dynamic FP8 has groups of 128, which awkward sizes do not fill.
size_t in_whole_groups(size_t columns, const ActivationFormat& activations);

// The finite values of an element type; a sample, for 16 bits.
std::vector<float> element_values(Element element);

// Each of those under the peak, and the points `parts` of the way to the next.
std::vector<float> points_between(const BlockFormat& format, std::initializer_list<double> parts);

// `groups` groups that are all the same.
Quantized uniform(const BlockFormat& format, size_t groups, float element, float scale = 1);

// Moves fitted NVFP4 weights' scales down among the subnormals, or back up, and their global scales
// the other way.
bool can_have_subnormal_scales(const WeightFormat& format);
void set_subnormal_scales(Weights& weights, bool subnormal);

// `values`, `times` over.
std::vector<float> tiled(std::span<const float> values, size_t times);

}  // namespace quantgate
