#pragma once

#include <memory>

#include "runners/kernels/backend.hpp"

namespace quantgate {

// Hands everything to another backend. A subclass overrides what it changes.
class ForwardingBackend : public KernelBackend {
 public:
  explicit ForwardingBackend(std::unique_ptr<KernelBackend> real)
      : owned_(std::move(real)), real_(owned_.get()) {}
  explicit ForwardingBackend(KernelBackend& borrowed) : real_(&borrowed) {}

  Settings describe() const override { return real().describe(); }

  CacheFormat writer(std::string_view format) override { return real().writer(format); }
  bool writes_far_pages(std::string_view format) override {
    return real().writes_far_pages(format);
  }
  ReaderConventions reader(std::string_view format) override { return real().reader(format); }
  QuantizerConventions quantizer(std::string_view format) override {
    return real().quantizer(format);
  }
  GemmConventions gemm(std::string_view format) override { return real().gemm(format); }
  MoeConventions moe(std::string_view format) override { return real().moe(format); }
  GemmConventions grouped_gemm(std::string_view format) override {
    return real().grouped_gemm(format);
  }
  ReaderConventions latent_reader(std::string_view format) override {
    return real().latent_reader(format);
  }
  Conventions delta(std::string_view format) override { return real().delta(format); }
  std::optional<std::string> cannot_write(const BlockFormat& format) override {
    return real().cannot_write(format);
  }

  std::vector<uint8_t> write_pages(const PagedWrite& call) override {
    return real().write_pages(call);
  }
  std::vector<uint8_t> write_cache(const CacheWrite& write) override {
    return real().write_cache(write);
  }
  void attend(const PagedAttention& call, std::span<float> output) override {
    real().attend(call, output);
  }
  void attend_in_graph(const GraphReplay& call, std::span<float> output) override {
    real().attend_in_graph(call, output);
  }
  Weights quantize_matrix(const Quantization& call) override {
    return real().quantize_matrix(call);
  }
  void multiply(const Gemm& call, std::span<float> output) override {
    real().multiply(call, output);
  }
  void mix(const Moe& call, std::span<float> output) override { real().mix(call, output); }
  void multiply_groups(const GroupedGemm& call, std::span<float> output) override {
    real().multiply_groups(call, output);
  }
  void attend_latent(const LatentAttention& call, std::span<float> output) override {
    real().attend_latent(call, output);
  }
  void recur(const DeltaRule& call, std::span<float> output) override {
    real().recur(call, output);
  }

  void begin_case(const std::string& check_id, const std::string& name) override {
    real().begin_case(check_id, name);
  }

 protected:
  KernelBackend& real() const { return *real_; }

 private:
  std::unique_ptr<KernelBackend> owned_;
  KernelBackend* real_;
};

}  // namespace quantgate
