#pragma once

#include "probes/layers/layer_reference.hpp"

namespace quantgate {

// One comparison, as judge_comparisons() takes them, for each path that the rows took. Throws
// Unsupported if they are not of the reference's size.
Json::Array compare_paths(const std::string& layer, const LayerReference& reference,
                          const std::vector<ServedRow>& served);

}  // namespace quantgate
