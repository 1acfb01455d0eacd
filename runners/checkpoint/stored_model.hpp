#pragma once

#include "runners/checkpoint/quantization_config.hpp"
#include "runners/checkpoint/weight_layout.hpp"

namespace quantgate {

// One weight, with all that is known of it.
struct Weight {
  const StoredWeight& stored;
  ModulePlace place;
  WeightLayout layout;
  const Scheme* scheme;  // what the first config promises; null if that is no quantization

  std::string module() const { return std::string(stored.module); }
};

// A checkpoint as a model: its weights, and what its configs say of them.
class StoredModel {
 public:
  // Takes and throws what a Checkpoint does.
  explicit StoredModel(const std::string& path,
                       const std::optional<std::string>& ggml_library = {});
  StoredModel(const StoredModel&) = delete;
  StoredModel& operator=(const StoredModel&) = delete;

  const Checkpoint checkpoint;
  const ModelConfig config;
  const QuantizationConfig quantization;
  const SortedTensors tensors;

  // Worked out when asked for, since a model has up to half a million.
  Weight weight(size_t index) const;
  size_t weight_count() const { return tensors.weights.size(); }
  ModulePlace place_of(std::string_view module) const;

  // "layers". Other stacks of layers are a tower's or a draft head's. Empty if there is none.
  const std::string& decoder_stack() const { return decoder_stack_; }

  // It claims to be a whole model, by its config and its index or embeddings, and has its files.
  // Any other folder is judged on what it holds.
  bool is_whole() const { return is_whole_; }

 private:
  std::string decoder_stack_;
  bool is_whole_ = false;
  std::vector<const Scheme*> schemes_;  // by weight
};

}  // namespace quantgate
