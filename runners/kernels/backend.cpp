#include "runners/kernels/backend.hpp"

#include <algorithm>

#include "reference/ggml_blocks.hpp"

namespace quantgate {
namespace {

constexpr const char* no_writer = "this backend has no KV-cache writer";
constexpr const char* no_attention = "this backend has no attention";
constexpr const char* no_quantizer = "this backend has no quantizer";
constexpr const char* no_gemm = "this backend has no GEMM";
constexpr const char* no_moe = "this backend has no MoE";
constexpr const char* no_groups = "this backend has no grouped GEMM";
constexpr const char* no_latent_attention = "this backend has no latent attention";
constexpr const char* no_delta_rule = "this backend has no gated delta rule";

size_t start_of(const PagedCache& cache, Side side, size_t page) {
  return (2 * page + static_cast<size_t>(side)) * cache.side_bytes();
}

}  // namespace

const BlockFormat& ggml_format(std::string_view name) {
  for (const BlockFormat* format : {&ggml_nvfp4, &ggml_mxfp4, &ggml_q8_0, &ggml_q4_0, &plain_f16,
                                    &plain_bf16, &mxfp8, &plain_fp8, &plain_fp8_e5m2, &fp8_block}) {
    if (format->name == name) {
      return *format;
    }
  }
  throw Unsupported("there is no format " + std::string(name));
}

std::vector<uint8_t> flat_side(const PagedCache& cache, Side side) {
  const size_t size = cache.side_bytes();
  std::vector<uint8_t> bytes(cache.shape.pages * size);
  for (size_t page = 0; page < cache.shape.pages; ++page) {
    std::copy_n(&cache.bytes[start_of(cache, side, page)], size, &bytes[page * size]);
  }
  return bytes;
}

CacheFormat KernelBackend::writer(std::string_view format) {
  const BlockFormat& block = ggml_format(format);
  if (const std::optional<std::string> reason = cannot_write(block)) {
    throw Unsupported(*reason);
  }
  return {ggml_encoding(block)};
}

std::vector<uint8_t> KernelBackend::write_pages(const PagedWrite& call) {
  if (std::ranges::any_of(call.slots, [](int64_t slot) { return slot < 0; })) {
    throw Unsupported("this writer takes no negative slots");
  }
  const PagedCache& cache = call.cache;
  const size_t size = cache.side_bytes();
  std::vector<uint8_t> bytes(cache.bytes.size());
  for (const Side side : both_sides) {
    const std::vector<uint8_t> written =
        write_cache({cache.format.encoding.block, cache.shape.flat(),
                     side == Side::k ? call.k : call.v, call.slots, flat_side(cache, side)});
    if (written.size() != cache.shape.pages * size) {
      throw CheckError(
          "the writer returned a cache of another size; return the one that it was given");
    }
    for (size_t page = 0; page < cache.shape.pages; ++page) {
      std::copy_n(&written[page * size], size, &bytes[start_of(cache, side, page)]);
    }
  }
  return bytes;
}

std::optional<std::string> KernelBackend::cannot_write(const BlockFormat& /*format*/) {
  return no_writer;
}

std::vector<uint8_t> KernelBackend::write_cache(const CacheWrite& /*write*/) {
  throw Unsupported(no_writer);
}

ReaderConventions KernelBackend::reader(std::string_view /*format*/) {
  throw Unsupported(no_attention);
}

void KernelBackend::attend(const PagedAttention& /*call*/, std::span<float> /*output*/) {
  throw Unsupported(no_attention);
}

void KernelBackend::attend_in_graph(const GraphReplay& /*call*/, std::span<float> /*output*/) {
  throw Unsupported("this backend has no CUDA graphs");
}

QuantizerConventions KernelBackend::quantizer(std::string_view /*format*/) {
  throw Unsupported(no_quantizer);
}

Weights KernelBackend::quantize_matrix(const Quantization& /*call*/) {
  throw Unsupported(no_quantizer);
}

GemmConventions KernelBackend::gemm(std::string_view /*format*/) {
  throw Unsupported(no_gemm);
}

void KernelBackend::multiply(const Gemm& /*call*/, std::span<float> /*output*/) {
  throw Unsupported(no_gemm);
}

MoeConventions KernelBackend::moe(std::string_view /*format*/) {
  throw Unsupported(no_moe);
}

void KernelBackend::mix(const Moe& /*call*/, std::span<float> /*output*/) {
  throw Unsupported(no_moe);
}

GemmConventions KernelBackend::grouped_gemm(std::string_view /*format*/) {
  throw Unsupported(no_groups);
}

void KernelBackend::multiply_groups(const GroupedGemm& /*call*/, std::span<float> /*output*/) {
  throw Unsupported(no_groups);
}

ReaderConventions KernelBackend::latent_reader(std::string_view /*format*/) {
  throw Unsupported(no_latent_attention);
}

void KernelBackend::attend_latent(const LatentAttention& /*call*/, std::span<float> /*output*/) {
  throw Unsupported(no_latent_attention);
}

Conventions KernelBackend::delta(std::string_view /*format*/) {
  throw Unsupported(no_delta_rule);
}

void KernelBackend::recur(const DeltaRule& /*call*/, std::span<float> /*output*/) {
  throw Unsupported(no_delta_rule);
}

}  // namespace quantgate
