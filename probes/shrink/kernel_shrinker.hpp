#pragma once

#include <functional>
#include <memory>

#include "core/reproduction.hpp"
#include "probes/probes.hpp"
#include "runners/kernels/adapter/requests.hpp"
#include "runners/kernels/forwarding_backend.hpp"
#include "runners/kernels/transcriber.hpp"

namespace quantgate {

// Wraps a backend, so that a failed probe can be run again and its failing call caught.
class KernelShrinker : public ForwardingBackend {
 public:
  // Those of the writer, and of the other kernels. Null where no script can make the calls.
  struct Transcribers {
    Transcriber* writer = nullptr;
    Transcriber* rest = nullptr;
  };

  KernelShrinker(std::unique_ptr<KernelBackend> real, Transcribers transcribers)
      : ForwardingBackend(std::move(real)), transcribers_(transcribers) {}

  Reproduction shrink(const Probe& probe, const Judgement& judgement, uint64_t seed,
                      ShrinkDeadline deadline);

  void begin_case(const std::string& check_id, const std::string& name) override;
  std::vector<uint8_t> write_pages(const PagedWrite& call) override;
  void attend(const PagedAttention& call, std::span<float> output) override;
  void attend_in_graph(const GraphReplay& call, std::span<float> output) override;
  Weights quantize_matrix(const Quantization& call) override;
  void multiply(const Gemm& call, std::span<float> output) override;
  void mix(const Moe& call, std::span<float> output) override;
  void multiply_groups(const GroupedGemm& call, std::span<float> output) override;
  void attend_latent(const LatentAttention& call, std::span<float> output) override;
  void recur(const DeltaRule& call, std::span<float> output) override;

 private:
  template <class Call>
  void overhear(const Call& call) const;
  std::optional<KernelCall> find_failing_call(const Probe& probe, const std::string& only_case,
                                              uint64_t seed, ShrinkDeadline deadline);

  Transcribers transcribers_;
  std::function<void(KernelCall)> listener_;
  std::string only_case_;
};

}  // namespace quantgate
