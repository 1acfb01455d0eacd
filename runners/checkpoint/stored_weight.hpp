#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "runners/checkpoint/checkpoint.hpp"
#include "runners/checkpoint/scheme.hpp"

namespace quantgate {

enum class WeightPart {
  elements,
  scales,
  global_scale,
  input_scale,
  zero_points,
  group_index,    // of each column
  column_scales,  // what smoothing took out of the input
  shape,
  count,
};

// The tensors of one parameter, of which a folder may lack any. A norm or a bias has elements
// alone.
struct StoredWeight {
  std::string_view module;  // "model.layers.0.mlp.up_proj"
  std::array<const NamedTensor*, static_cast<size_t>(WeightPart::count)> parts{};

  // Null if it has none.
  const NamedTensor* named(WeightPart part) const { return parts.at(static_cast<size_t>(part)); }
  const StoredTensor* operator[](WeightPart part) const {
    return named(part) == nullptr ? nullptr : &named(part)->second;
  }

  // ".weight_scale"; empty if it has no such part.
  std::string_view suffix(WeightPart part) const;

  // compressed-tensors' global scales divide, and everyone else's multiply.
  bool divides(WeightPart part) const { return suffix(part).ends_with("global_scale"); }

  // Whether that loader would look for the part under the name that it has.
  bool is_named_for(Loader loader, WeightPart part) const;
};

// Every tensor is in one or the other.
struct SortedTensors {
  std::vector<StoredWeight> weights;                  // by module
  std::vector<const NamedTensor*> activation_scales;  // of the cache, of attention and of outputs
  SomeNames doubled;  // whose module has that part under another name too
};

SortedTensors sort_tensors(const Checkpoint& checkpoint);

}  // namespace quantgate
