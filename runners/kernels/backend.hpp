#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/record.hpp"
#include "reference/block_format.hpp"
#include "reference/scale_layout.hpp"

namespace quantgate {

// One call of a KV-cache writer: row i of `rows` is quantized into token slots[i] of the cache.
struct CacheWrite {
  BlockFormat format;
  CacheShape shape;
  std::vector<float> rows;
  std::vector<int64_t> slots;
  std::vector<uint8_t> cache;  // before the call, in ggml's blocks
};

// Real kernels. A backend moves bytes and calls them; it does no maths and no judging.
class KernelBackend {
 public:
  virtual ~KernelBackend() = default;

  virtual Settings describe() const = 0;

  // Why this backend cannot write the format, if it cannot.
  virtual std::optional<std::string> cannot_write(const BlockFormat& format) = 0;

  // The cache after the call. Throws RunError.
  virtual std::vector<uint8_t> write_cache(const CacheWrite& write) = 0;
};

}  // namespace quantgate
