#include "probes/checkpoint/layer_contents.hpp"

#include <algorithm>

#include "core/interrupt.hpp"

namespace quantgate {

bool LayerContents::has_under(std::string_view prefix) const {
  const auto found = paths.lower_bound(prefix);
  return found != paths.end() && found->starts_with(prefix);
}

bool LayerContents::has_any(std::initializer_list<std::string_view> words) const {
  return std::ranges::any_of(paths,
                             [&](const std::string& path) { return contains_any(path, words); });
}

ModelContents::ModelContents(const StoredModel& model) {
  for (const StoredWeight& weight : model.tensors.weights) {
    throw_if_interrupted();
    const StoredTensor* elements = weight[WeightPart::elements];
    const ModulePlace place = model.place_of(weight.module);
    if (elements == nullptr || place.region == Region::tower) {
      continue;
    }
    if (place.region == Region::ends) {
      has_embeddings = has_embeddings || contains(place.name, "emb") || place.is_embedding();
      has_head = has_head || place.is_head() || contains_any(place.name, {"head", "output", "cls"});
      has_last_norm = has_last_norm || place.is_norm();
    }
    if (place.stack.empty()) {
      continue;
    }
    LayerContents& layer =
        (place.stack == model.decoder_stack() ? layers : draft_layers)[place.layer];
    layer.paths.insert(place.path);
    if (place.expert) {
      layer.experts[place.path].insert(*place.expert);
    } else if (elements->shape.size() > 2 && contains_any(place.path, {"experts.", "moe."})) {
      layer.stacked_experts[place.path] = elements->shape[0];
    }
  }
}

}  // namespace quantgate
