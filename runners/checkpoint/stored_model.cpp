#include "runners/checkpoint/stored_model.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/errors.hpp"
#include "core/interrupt.hpp"
#include "core/text.hpp"

namespace quantgate {

StoredModel::StoredModel(const std::string& path, const std::optional<std::string>& ggml_library)
    : checkpoint(path, ggml_library),
      config(checkpoint.config),
      quantization(checkpoint, config),
      tensors(sort_tensors(checkpoint)) {
  std::map<std::string, size_t> bytes_by_stack;
  bool has_an_end = false;
  for (const StoredWeight& stored : tensors.weights) {
    throw_if_interrupted();
    const ModulePlace place(stored.module);
    const StoredTensor* elements = stored[WeightPart::elements];
    if (place.region == Region::decoder) {
      bytes_by_stack[place.stack] += elements == nullptr ? 1 : elements->size;
    }
    has_an_end = has_an_end || place.is_embedding() || place.is_head();
    try {
      schemes_.push_back(
          quantization.declarations.empty()
              ? nullptr
              : quantization.declarations[0].promise({stored.module, place}, place).scheme);
    } catch (const DataError& error) {
      throw UsageError(fmt::format("cannot apply the quantization config in {} to {}: {}; mend it",
                                   checkpoint.folder, excerpt(stored.module, 120), error.what()));
    }
  }
  if (!bytes_by_stack.empty()) {
    decoder_stack_ = std::ranges::max_element(bytes_by_stack, {}, [](auto& stack) {
                       return stack.second;
                     })->first;
  }
  is_whole_ = config.layers > 0 && (checkpoint.has_index || has_an_end) &&
              checkpoint.missing_shards.count == 0;
}

ModulePlace StoredModel::place_of(std::string_view module) const {
  ModulePlace place(module);
  if (place.region == Region::decoder && place.stack != decoder_stack_) {
    place.region = Region::tower;
  } else if (place.region == Region::decoder && config.layers > 0 && place.layer >= config.layers) {
    place.region = Region::draft;
  }
  return place;
}

Weight StoredModel::weight(size_t index) const {
  const StoredWeight& stored = tensors.weights.at(index);
  ModulePlace place = place_of(stored.module);
  WeightLayout layout = lay_out(checkpoint, config, stored, place, schemes_[index]);
  return {stored, std::move(place), std::move(layout), schemes_[index]};
}

}  // namespace quantgate
