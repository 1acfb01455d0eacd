#include "probes/checkpoint/pairing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/interrupt.hpp"

namespace quantgate {
namespace {

struct Original {
  Projection projection;
  size_t columns;
  bool is_readable;
  bool is_taken = false;
  Original* fused = nullptr;  // that this is a part of
  size_t parts = 0;
};

using Originals = std::map<std::string, Original>;

Original& add(Projection projection, const Weight& weight, Originals& originals) {
  std::string name = std::exchange(projection.name, {});
  return originals
      .try_emplace(std::move(name), Original{std::move(projection), weight.layout.elements.columns,
                                             weight.layout.is_readable()})
      .first->second;
}

Originals index_of(const StoredModel& model) {
  Originals originals;
  for (size_t i = 0; i < model.weight_count(); ++i) {
    throw_if_interrupted();
    const Weight weight = model.weight(i);
    if (!weight.layout.has_sizes()) {
      continue;
    }
    for (const Projection& projection : unstack(model, i, weight)) {
      Original& whole = add(projection, weight, originals);
      for (const Projection& part : unfuse(model.config, projection)) {
        add(part, weight, originals).fused = &whole;
        ++whole.parts;
      }
    }
  }
  return originals;
}

// A checkpoint may or may not store these again.
bool is_redundant(const ModulePlace& place, const ModelConfig& config) {
  return (place.is_head() && config.may_tie_embeddings()) ||
         contains_any(place.leaf(), {"inv_freq", "rope_f", "masked_bias"}) ||
         place.path == "attn.bias";
}

bool is_of_calibration(const ModulePlace& place) {
  return contains_any(place.leaf(), {"zero_point", "amax"}) ||
         is_one_of(place.leaf(), {"k_bias", "v_bias"});
}

class Matcher {
 public:
  Matcher(const StoredModel& model, const StoredModel& original, WeightPairing& pairing)
      : model_(model), original_(original), pairing_(pairing), originals_(index_of(original)) {}

  void match(size_t index) {
    const Weight weight = model_.weight(index);
    const WeightLayout& layout = weight.layout;
    if (layout.state == WeightLayout::State::buffer ||
        (layout.state == WeightLayout::State::no_elements &&
         weight.stored[WeightPart::scales] == nullptr)) {
      return;
    }
    if (!layout.is_readable()) {
      pairing_.left_out.add(weight.module());
      return;
    }
    for (const Projection& projection : unstack(model_, index, weight)) {
      if (take(weight, projection, false)) {
        continue;
      }
      const std::vector<Projection> parts = unfuse(model_.config, projection);
      const auto paired = std::ranges::count_if(
          parts, [&](const Projection& part) { return take(weight, part, true); });
      if ((parts.empty() || paired < std::ssize(parts)) && !needs_no_original(weight)) {
        pairing_.left_out.add(name_of(weight, {projection}));
      }
    }
  }

  void list_the_rest() {
    for (const auto& [name, one] : originals_) {
      // A fused matrix is spoken for by its parts.
      if (one.is_taken || one.parts > 0 || (one.fused != nullptr && one.fused->is_taken)) {
        continue;
      }
      const ModulePlace place = original_.place_of(name);
      if (!is_redundant(place, model_.config) && !is_of_calibration(place)) {
        (place.region == Region::ends || place.region == Region::decoder ? pairing_.lost
                                                                         : pairing_.dropped)
            .add(name);
      }
    }
  }

 private:
  // Calibration adds tensors beside a weight, and AutoGPTQ a bias of zeros.
  bool needs_no_original(const Weight& weight) const {
    const StoredTensor& tensor = *weight.layout.elements.tensor;
    if (weight.place.leaf() == "bias" && !weight.layout.is_quantized() &&
        tensor.size <= 4 * longest_row) {
      return std::ranges::all_of(read_small(model_.checkpoint, tensor),
                                 [](float x) { return x == 0; });
    }
    return is_redundant(weight.place, original_.config) || is_of_calibration(weight.place);
  }

  bool take(const Weight& weight, Projection projection, bool is_unfused) {
    auto found = originals_.find(projection.name);
    if (found == originals_.end() && weight.place.is_head()) {
      found =
          is_redundant(weight.place, original_.config) ? originals_.find("embed_tokens") : found;
    }
    if (found == originals_.end() || !found->second.is_readable) {
      return false;
    }
    Original& original = found->second;
    original.is_taken = true;
    projection.name = {};
    projection.name.shrink_to_fit();
    const ProjectionPair pair{projection, original.projection, is_unfused};
    if (original.projection.rows != projection.rows ||
        original.columns != weight.layout.elements.columns) {
      pairing_.misshapen.add(name_of(weight, pair));
    } else {
      pairing_.pairs.push_back(pair);
    }
    return true;
  }

  const StoredModel& model_;
  const StoredModel& original_;
  WeightPairing& pairing_;
  Originals originals_;
};

}  // namespace

WeightPairing::WeightPairing(const StoredModel& model, const StoredModel& original) {
  Matcher matcher(model, original, *this);
  for (size_t i = 0; i < model.weight_count(); ++i) {
    throw_if_interrupted();
    matcher.match(i);
  }
  matcher.list_the_rest();
}

std::string name_of(const Weight& weight, const ProjectionPair& pair) {
  std::string name = weight.module();
  name += weight.layout.is_stack ? fmt::format("[{}]", pair.ours.expert) : "";
  return pair.is_unfused ? fmt::format("{} from row {}", name, pair.ours.first_row) : name;
}

}  // namespace quantgate
