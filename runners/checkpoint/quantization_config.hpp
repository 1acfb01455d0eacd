#pragma once

#include <map>

#include "runners/checkpoint/model_config.hpp"
#include "runners/checkpoint/module_patterns.hpp"
#include "runners/checkpoint/scheme.hpp"

namespace quantgate {

// What a config says of one module.
struct Promise {
  const Scheme* scheme = nullptr;  // null: it is not quantized
  bool is_named = false;           // by its own name, rather than as one of a kind
  bool is_excluded = false;
};

// One file's account of how a model is quantized.
class DeclaredQuantization {
 public:
  // Which modules a loader takes for quantized, unless they are excluded.
  enum class Coverage { every_linear, projections, routed_experts, those_that_are };

  // Throws DataError.
  DeclaredQuantization(std::string from, const Json& config, const ModelConfig& model);

  std::string file;
  std::string method;  // "compressed-tensors, nvfp4-pack-quantized"
  Loader loader = Loader::unknown;
  Coverage coverage = Coverage::those_that_are;
  ModulePatterns excluded;

  Promise promise(const ModuleSpellings& module, const ModulePlace& place) const;

  bool has_only_e8m0_scales() const;
  void drop_input_scales();

 private:
  struct Group {
    Scheme scheme;
    ModulePatterns targets;
    std::vector<std::string> classes;  // "Linear"
    bool excludes = false;
  };

  void read_compressed_tensors(const Json& config);
  void read_modelopt(const Json& config);
  void read_fp8(const Json& config, const ModelConfig& model);
  void read_integers(const Json& config);

  std::vector<Group> groups_;
  std::map<std::string, size_t, std::less<>> group_by_layer_;  // Model Optimizer's mixed precision
  std::vector<Group> source_groups_;  // of the FP8 model that Model Optimizer started from
};

struct Checkpoint;

// All that a checkpoint's config files say of its quantization.
struct QuantizationConfig {
  // Throws UsageError.
  QuantizationConfig(const Checkpoint& checkpoint, const ModelConfig& model);

  // Engines differ in which file they read, so the tensors must fit each. The first is
  // config.json's.
  std::vector<DeclaredQuantization> declarations;

  bool declares_ue8m0 = false;
  bool transforms_weights = false;  // by rotating or smoothing them, before they are quantized

  enum class KvScales { undeclared, stored, stored_or_cast };
  KvScales kv_scales = KvScales::undeclared;

  std::string method() const;
};

}  // namespace quantgate
