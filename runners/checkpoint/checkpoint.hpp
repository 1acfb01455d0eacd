#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/record.hpp"
#include "core/safetensors.hpp"

namespace quantgate {

// Their table is then half of the 256 MiB that a run may take.
inline constexpr size_t max_checkpoint_tensors = 500'000;

struct StoredTensor : TensorEntry {
  size_t shard = 0;  // its offset counts from the start of that file
};

using NamedTensor = std::pair<const std::string, StoredTensor>;

// The first few of many names.
struct SomeNames {
  static constexpr size_t kept = 200;

  void add(const std::string& name) {
    if (count++ < kept) {
      names.push_back(name);
    }
  }

  std::vector<std::string> names;
  size_t count = 0;
};

class GgmlTypes;

// The files of a Hugging Face folder, or of a GGUF model. Only their headers are read here.
struct Checkpoint {
  // Takes what resolve_model() does. Only GGUF needs `ggml_library`, or else one in a usual place.
  // Throws UsageError if there are no weights, or a file is damaged.
  explicit Checkpoint(const std::string& path, const std::optional<std::string>& ggml_library = {});

  // Only the config files, of a folder that need not hold the weights, or beside a config.json. A
  // GGUF file is read as usual. Throws UsageError.
  static Checkpoint configs_of(const std::string& path,
                               const std::optional<std::string>& ggml_library = {});

  std::string folder;
  Json config;           // config.json, or what a GGUF file says in its terms; or null
  Json modelopt_config;  // hf_quant_config.json, or null
  Json gptq_config;      // quantize_config.json, or null
  Json gguf_metadata;    // of a GGUF file: its numbers, and the start of each text
  std::shared_ptr<const GgmlTypes> ggml;  // null unless it is GGUF
  std::vector<std::string> shards;
  std::map<std::string, StoredTensor> tensors;
  size_t total_bytes = 0;

  bool has_index = false;
  SomeNames dangling_links;
  SomeNames missing_shards;
  SomeNames missing_tensors;   // that the index puts in a shard that is here
  SomeNames repeated_tensors;  // in two shards

  const NamedTensor* find(const std::string& name) const;
  std::string path_of(size_t shard) const { return folder + "/" + shards.at(shard); }

  // To the shard that is being read. Throws DataError past the limits.
  void add(const std::string& name, TensorEntry entry);

 private:
  Checkpoint() = default;
};

// The commit of the Hub's repository, and where that was read; "unknown" if nothing tells.
Setting revision_of(const Checkpoint& checkpoint);

}  // namespace quantgate
