#pragma once

#include <functional>
#include <optional>
#include <span>

#include "probes/common/finding.hpp"
#include "reference/global_scales.hpp"
#include "reference/paged_cache.hpp"

namespace quantgate {

// The one mechanism, if there is one, behind every group that is over its bound.
std::optional<Finding> explain_rounding(const BlockFormat& format, std::span<const float> input,
                                        const Quantized& stored);

// The input in the units of element * scale, as the bounds want it.
std::vector<float> without_global_scales(std::span<const float> input, size_t columns,
                                         const GlobalScales& global);

size_t groups_over_bound(const BlockFormat& format, std::span<const float> input,
                         const Quantized& stored);

// One side of one token of a paged write.
struct WrittenToken {
  Side side;
  size_t slot;
  std::span<const float> input;  // without its global scales
  Quantized stored;
};

void for_each_token(const PagedWrite& call, const PagedCache& written,
                    const std::function<void(const WrittenToken&)>& visit);

size_t groups_over_bound(const PagedWrite& call, const PagedCache& written);

}  // namespace quantgate
