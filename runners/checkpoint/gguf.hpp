#pragma once

#include <map>
#include <span>

#include "runners/checkpoint/checkpoint.hpp"
#include "runners/kernels/ggml/library.hpp"

// GGUF is read by libggml, so that every type of the user's own llama.cpp is known.
namespace quantgate {

class GgmlTypes {
 public:
  // Throws UsageError if there is no library.
  explicit GgmlTypes(const std::optional<std::string>& location);

  struct Type {
    int id;
    size_t block_values;
    size_t block_bytes;
    void (*decode)(const void* blocks, float* values, int64_t count);
  };

  // By StoredTensor::dtype. Null unless it is a type of quantized blocks.
  const Type* find(const std::string& name) const;

  // What ggml's own quantizer makes of whole rows.
  std::vector<float> round_trip(const Type& type, std::span<const float> values,
                                size_t columns) const;

  const GgmlLibrary& library() const { return library_; }

  // Gives the type's name, and makes it known to find().
  std::string learn(int id) const;

 private:
  GgmlLibrary library_;
  mutable std::map<std::string, Type> types_;  // filled while the files are opened
};

// By its name or, for a blob of Ollama's, its first bytes.
bool is_gguf(const std::string& path);

// An array of texts in its metadata; empty if it has none. Throws DataError.
std::vector<std::string> gguf_texts(const Checkpoint& checkpoint, const std::string& key);

// Adds a file's tensors. The first file gives the config. Throws DataError.
void read_gguf(const std::string& path, size_t file_size, Checkpoint& checkpoint);

}  // namespace quantgate
