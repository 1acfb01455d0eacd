#pragma once

#include <memory>
#include <string>

#include "core/options.hpp"
#include "core/record.hpp"
#include "reference/block_format.hpp"
#include "runners/kernels/ggml/library.hpp"

namespace quantgate {

// ggml's structs change between builds, so they stay behind opaque pointers.
using GgmlObject = std::shared_ptr<void>;

// One device of a loaded libggml.
class GgmlDevice {
 public:
  // Reads the options "ggml-lib" and "ggml-device". Throws RunError.
  explicit GgmlDevice(const Options& options);

  const GgmlLibrary& library() const { return library_; }
  const std::string& name() const { return name_; }
  void* backend() const { return backend_.get(); }
  Settings describe() const;
  static int threads();

  // ggml's id of the type. Throws Unsupported if this build lacks it.
  int type_of(const BlockFormat& format) const;
  bool runs(void* operation) const;

  // Takes over an object, which the function named `free` frees. Throws RunError if it is null.
  GgmlObject own(void* object, const std::string& free) const;

 private:
  GgmlLibrary library_;
  std::string name_;
  void* device_;
  GgmlObject backend_;
};

}  // namespace quantgate
