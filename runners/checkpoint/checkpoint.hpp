#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/record.hpp"
#include "core/safetensors.hpp"
#include "runners/checkpoint/mapped_bytes.hpp"

namespace quantgate {

// Their table is then half of the 256 MiB that a run may take.
inline constexpr size_t max_checkpoint_tensors = 500'000;

struct StoredTensor : TensorEntry {
  size_t shard = 0;  // its offset counts from the start of that file
};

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

// A Hugging Face folder. Only its headers are read until a tensor is asked for.
struct Checkpoint {
  // Throws UsageError if the folder has no weights, or a file in it is damaged.
  explicit Checkpoint(const std::string& path);

  std::string folder;
  Json config;           // config.json, or null
  Json modelopt_config;  // hf_quant_config.json, or null
  std::vector<std::string> shards;
  std::map<std::string, StoredTensor> tensors;
  size_t total_bytes = 0;

  bool has_index = false;
  SomeNames missing_shards;
  SomeNames missing_tensors;   // that the index puts in a shard that is here
  SomeNames repeated_tensors;  // in two shards

  const StoredTensor* find(const std::string& name) const;

  // Counted from the tensor's first byte.
  MappedBytes map(const StoredTensor& tensor, size_t offset, size_t size) const;

  // Of a floating-point tensor of 8 bits or more, from value `first` on.
  std::vector<float> floats(const StoredTensor& tensor, size_t first, size_t count) const;
};

bool holds_floats(const StoredTensor& tensor);

// The commit of the Hub's repository, and where that was read; "unknown" if nothing tells.
Setting revision_of(const Checkpoint& checkpoint);

}  // namespace quantgate
