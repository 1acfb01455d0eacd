#pragma once

#include <map>
#include <set>

#include "runners/checkpoint/checkpoint.hpp"
#include "runners/checkpoint/quantization_config.hpp"
#include "runners/layers/designed_matrix.hpp"

namespace quantgate {

// The config files of a model that need not have its weights.
struct ModelConfigs {
  // Takes and throws what Checkpoint::configs_of() does.
  explicit ModelConfigs(const std::string& path,
                        const std::optional<std::string>& ggml_library = {});

  Checkpoint files;
  ModelConfig config;
  QuantizationConfig quantization;
};

// The first few layers of a user's model, in its formats, with weights of ours.
class DesignedModel {
 public:
  static constexpr size_t most_layers = 8;
  static constexpr size_t token_ranges = 33;  // the first is for special tokens
  static constexpr size_t vocabulary = token_ranges * tokens_in_a_range;

  // `outline` has the "tensors" that transformers saves for the first `most_layers`, by shape, and
  // the "config" of the text model with its defaults. Throws CheckError and DataError.
  DesignedModel(const ModelConfigs& configs, const Json& outline, uint64_t seed);

  // As few as hold every kind of layer.
  size_t layers() const { return layers_; }
  const ModelConfig& config() const { return config_; }

  // By canonical name. An expert of a stack is named as if it stood alone.
  const std::map<std::string, DesignedMatrix>& matrices() const { return matrices_; }
  const DesignedMatrix* matrix(const std::string& name) const;

  // The other tensors, by the same names, less ".weight". Empty if there is none.
  std::vector<float> tensor(const std::string& name) const;

  // Of both, those in this layer.
  std::vector<std::string> names_in(size_t layer) const;

  // K's and V's, in a checkpoint that stores them. Else 1.
  float kv_scale(bool of_v) const;

  // "down_proj as FP8", for what only later layers have.
  const std::set<std::string>& formats_left_out() const { return formats_left_out_; }

  size_t cache_bytes_per_token() const;

  // Hands over the checkpoint's files, one at a time. Throws CheckError.
  void write(const std::function<void(Tensors)>& take_shard) const;

 private:
  struct Stored {
    std::string name;
    TensorShape shape;
    std::vector<std::string> matrices;  // none for a plain tensor, and several for a stack
  };

  const Scheme* scheme_of(const std::string& module) const;
  void choose_layers(const Json::Object& tensors);
  void add(const std::string& name, const TensorShape& shape);
  void add_stack(const std::string& name, const TensorShape& shape);
  void add_matrix(const std::string& module, const TensorShape& shape);
  void note_later_formats();
  Tensors tensors_of(const Stored& stored) const;

  const ModelConfigs& configs_;
  ModelConfig config_;
  uint64_t seed_;
  size_t layers_ = 0;
  std::vector<Stored> stored_;
  std::map<std::string, DesignedMatrix> matrices_;
  std::map<std::string, std::vector<float>> tensors_;
  std::set<std::string> formats_left_out_;
};

}  // namespace quantgate
