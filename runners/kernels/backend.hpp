#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/errors.hpp"
#include "core/record.hpp"
#include "reference/attention.hpp"
#include "reference/delta_rule.hpp"
#include "reference/gemm.hpp"
#include "reference/latent_attention.hpp"
#include "reference/moe.hpp"

namespace quantgate {

// The backend lacks a format, or its kernel does not take a shape or an option. The message says
// which. What needed it is skipped, and never passed.
class Unsupported : public CheckError {
 public:
  using CheckError::CheckError;
};

// A kernel in another process gave no result. That fails the case, and the run goes on.
class KernelFailure : public CheckError {
 public:
  enum class Kind { crash, hang, malformed_reply, error };

  KernelFailure(Kind failure, const std::string& what, std::string child_stderr)
      : CheckError(what), kind(failure), output(std::move(child_stderr)) {}

  Kind kind;
  std::string output;      // the end of the process's stderr
  std::string saved_case;  // the file that holds the call, if one does
};

// What a kernel declares. Probes make their input, and the reference its output, to match.
struct Conventions {
  ActivationFormat activations;      // for attention, the queries
  bool ignores_nan_padding = false;  // if not, memory that it should not use must still be finite
  bool repeatable = true;            // the same call gives the same bits; atomic sums do not
  bool takes_output = true;          // if not, it allocates its own, and no overrun can show
};

struct AttentionVariant {
  size_t group;  // query heads to a KV head
  size_t head_size;
  size_t page_size;

  bool operator==(const AttentionVariant&) const = default;
};

struct ReaderConventions : Conventions {
  CacheFormat cache;
  bool fp8_pipeline = false;     // it dequantizes the cache to E4M3, and its output is E4M3
  size_t smallest_head = 64;     // or 128, for probes that would take the quickest size
  bool takes_far_pages = false;  // it heeds PagedAttention::pages_before
  bool compiles_each_shape = false;
  std::optional<AttentionVariant> variant;  // the one that --model keeps such a kernel to

  // For probes that would take any page.
  size_t usual_page() const { return variant ? variant->page_size : 16; }
};

struct GemmConventions : Conventions {
  WeightFormat weights;
  size_t row_multiple = 1;  // awkward sizes are rounded up to it
};

struct MoeConventions : GemmConventions {
  bool up_first = false;
  bool routes = true;  // if not, it is handed the reference's choice of experts
};

struct QuantizerConventions {
  WeightFormat weights;
  bool fits_global_scales = false;  // it chooses its own, in place of those that it is given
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
// the pairs of functions that it has kernels for. All may throw Unsupported, KernelFailure or
// RunError.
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

  // Whether that heeds PagedWrite::pages_before.
  virtual bool writes_far_pages(std::string_view /*format*/) { return false; }

  // Why this backend cannot write the format, if it cannot; and the side after the call.
  virtual std::optional<std::string> cannot_write(const BlockFormat& format);
  virtual std::vector<uint8_t> write_cache(const CacheWrite& write);

  virtual ReaderConventions reader(std::string_view format);
  virtual void attend(const PagedAttention& call, std::span<float> output);

  // The reader again, under a CUDA graph.
  virtual void attend_in_graph(const GraphReplay& call, std::span<float> output);

  virtual QuantizerConventions quantizer(std::string_view format);
  virtual Weights quantize_matrix(const Quantization& call);

  virtual GemmConventions gemm(std::string_view format);
  virtual void multiply(const Gemm& call, std::span<float> output);

  virtual MoeConventions moe(std::string_view format);
  virtual void mix(const Moe& call, std::span<float> output);

  virtual GemmConventions grouped_gemm(std::string_view format);
  virtual void multiply_groups(const GroupedGemm& call, std::span<float> output);

  virtual ReaderConventions latent_reader(std::string_view format);
  virtual void attend_latent(const LatentAttention& call, std::span<float> output);

  virtual Conventions delta(std::string_view format);
  virtual void recur(const DeltaRule& call, std::span<float> output);

  // The calls that follow are this case's, for a backend that keeps them.
  virtual void begin_case(const std::string& /*check_id*/, const std::string& /*name*/) {}
};

// The format of that name, in ggml's conventions where ggml has it.
const BlockFormat& ggml_format(std::string_view name);

// One side of every page, end to end.
std::vector<uint8_t> flat_side(const PagedCache& cache, Side side);

}  // namespace quantgate
