#include "runners/kernels/ggml/backend.hpp"

#include "reference/ggml_blocks.hpp"
#include "runners/kernels/ggml/operations.hpp"
#include "runners/kernels/transcriber.hpp"

namespace quantgate {
namespace {

class GgmlBackend : public KernelBackend, public Transcriber {
 public:
  explicit GgmlBackend(const Options& options) : device_(options) {}

  Settings describe() const override { return device_.describe(); }

  std::optional<std::string> cannot_write(const BlockFormat& format) override {
    try {
      GgmlGraph graph(device_);
      graph.require_support(
          build_write(graph, {format, {1, 1, ggml_block_values(format)}, {}, {0}}));
      return std::nullopt;
    } catch (const Unsupported& reason) {
      return reason.what();
    }
  }

  std::vector<uint8_t> write_cache(const CacheWrite& write) override {
    std::vector<uint8_t> cache(write.cache.size());
    run(build_write, write, std::span(cache));
    return cache;
  }

  // llama.cpp clears its cache, and its kernels count on that; so NaN padding is not declared.
  ReaderConventions reader(std::string_view format) override {
    const Encoding encoding = encoding_of(format);
    return {{activations_for(encoding)}, {encoding}};
  }

  GemmConventions gemm(std::string_view format) override {
    Encoding encoding = encoding_of(format);
    encoding.global_scope = format == ggml_nvfp4.name ? GlobalScope::projection : GlobalScope::none;
    return {{activations_for(encoding)}, {encoding}};
  }

  MoeConventions moe(std::string_view format) override { return {gemm(format)}; }

  GemmConventions grouped_gemm(std::string_view format) override { return gemm(format); }

  void attend(const PagedAttention& call, std::span<float> output) override {
    run(build_attention, call, output);
  }
  void multiply(const Gemm& call, std::span<float> output) override {
    run(build_gemm, call, output);
  }
  void mix(const Moe& call, std::span<float> output) override { run(build_moe, call, output); }
  void multiply_groups(const GroupedGemm& call, std::span<float> output) override {
    run(build_grouped_gemm, call, output);
  }

 private:
  Encoding encoding_of(std::string_view format) const {
    device_.type_of(ggml_format(format));
    return ggml_encoding(ggml_format(format));
  }

  // Products with a quantized type are taken in integers.
  static ActivationFormat activations_for(const Encoding& encoding) {
    return encoding.block.has_scales() ? ActivationFormat{ggml_q8_0} : ActivationFormat{};
  }

  template <class Build, class Call, class T>
  void run(Build build, const Call& call, std::span<T> output) const {
    GgmlGraph graph(device_);
    GgmlGraph::Tensor result = build(graph, call);
    if (transcript() == nullptr) {
      graph.run(result, std::as_writable_bytes(output));
    } else {
      graph.write_down(*transcript());
    }
  }

  GgmlDevice device_;
};

}  // namespace

std::unique_ptr<KernelBackend> open_ggml_backend(const Options& options) {
  return std::make_unique<GgmlBackend>(options);
}

}  // namespace quantgate
