#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/errors.hpp"
#include "core/record.hpp"
#include "reference/attention.hpp"
#include "reference/gemm.hpp"
#include "reference/moe.hpp"

namespace quantgate {

// The backend lacks a format, or its kernel does not take a shape or an option. The message says
// which. What needed it is skipped, and never passed.
class Unsupported : public CheckError {
 public:
  using CheckError::CheckError;
};

// What a kernel declares. Probes make their input, and the reference its output, to match.
struct Conventions {
  ActivationFormat activations;      // for attention, the queries
  bool ignores_nan_padding = false;  // if not, memory that it should not use must still be finite
  bool repeatable = true;            // the same call gives the same bits; atomic sums do not
};

struct ReaderConventions : Conventions {
  CacheFormat cache;
};

struct GemmConventions : Conventions {
  WeightFormat weights;
};

struct MoeConventions : GemmConventions {
  bool up_first = false;
};

// One call of a writer that keeps K and V apart, as ggml does: row i of `rows` is quantized into
// token slots[i] of one side.
struct CacheWrite {
  BlockFormat format;
  CacheShape shape;
  std::vector<float> rows;
  std::vector<int64_t> slots;
  std::vector<uint8_t> cache;  // before the call, in ggml's blocks
};

// Real kernels. A backend moves bytes and calls them; it does no maths and no judging. It overrides
// the pairs of functions that it has kernels for. All may throw Unsupported or RunError.
//
// A format is named as in check ids. `output` arrives filled, and is longer than the result: the
// kernel gets it as it is, so that what it leaves unwritten or overruns shows.
class KernelBackend {
 public:
  virtual ~KernelBackend() = default;

  virtual Settings describe() const = 0;

  // The KV-cache writer, which returns the cache's bytes. By default these use the next pair.
  virtual CacheFormat writer(std::string_view format);
  virtual std::vector<uint8_t> write_pages(const PagedWrite& call);

  // Why this backend cannot write the format, if it cannot; and the side after the call.
  virtual std::optional<std::string> cannot_write(const BlockFormat& format);
  virtual std::vector<uint8_t> write_cache(const CacheWrite& write);

  virtual ReaderConventions reader(std::string_view format);
  virtual void attend(const PagedAttention& call, std::span<float> output);

  virtual GemmConventions gemm(std::string_view format);
  virtual void multiply(const Gemm& call, std::span<float> output);

  virtual MoeConventions moe(std::string_view format);
  virtual void mix(const Moe& call, std::span<float> output);
};

// The format of that name, in ggml's conventions where ggml has it.
const BlockFormat& ggml_format(std::string_view name);

// One side of every page, end to end.
std::vector<uint8_t> flat_side(const PagedCache& cache, Side side);

}  // namespace quantgate
