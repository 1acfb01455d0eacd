#pragma once

#include <functional>
#include <optional>
#include <string>

#include "probes/checkpoint/model_config.hpp"

// What a checkpoint's tensors are, by their names and types.
namespace quantgate {

enum class ScaleRole { weights, weights_global, input, cache };

struct ScaleName {
  std::string module;  // "model.layers.0.mlp.up_proj"
  std::string part;    // "weight_scale"
  ScaleRole role;
  bool divides;  // compressed-tensors' global scales do
};

std::optional<ScaleName> as_scale(const Checkpoint& checkpoint, const std::string& name);

// The last part of a module's name: "up_proj".
std::string leaf_of(const std::string& module);

struct DecoderLayer {
  std::string prefix;  // "model.layers.12"
  size_t number;
};

// None for a vision or audio tower's tensor, or a draft head's.
std::optional<DecoderLayer> decoder_layer_of(const std::string& name);

// A linear layer's tensors, of which a folder may lack any.
struct Linear {
  Linear(const Checkpoint& checkpoint, std::string name);

  std::string module;
  const StoredTensor* elements = nullptr;
  const StoredTensor* scales = nullptr;
  const StoredTensor* global = nullptr;
  bool global_divides = false;

  bool holds_fp4() const;  // two in a byte
  bool holds_integers() const;

  // Its scales, with the type that bare bytes have here: E4M3 under a global scale, else E8M0.
  StoredTensor typed_scales() const;

  // Of its weights, if they are one matrix of FP4, FP8 or wider values.
  std::optional<TensorShape> matrix() const;

  // Which of `tiles` its scales' shape fits, or with none, which of the usual ones.
  std::optional<Tile> tile(const std::vector<Tile>& tiles) const;

  // A declared one, or failing that a usual one.
  std::optional<Tile> likeliest_tile(const ModelConfig& config) const;
};

// Each module that has weights or their scales, once.
void for_each_linear(const Checkpoint& checkpoint, const std::function<void(const Linear&)>& visit);

}  // namespace quantgate
