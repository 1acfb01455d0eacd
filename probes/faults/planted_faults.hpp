#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "probes/common/finding.hpp"
#include "runners/kernels/backend.hpp"

namespace quantgate {

// Stands between the probes and one kernel. It may change the call, the result, or both, and may
// keep state.
template <class Call>
using FaultyKernel = std::function<void(KernelBackend& real, Call call, std::span<float> output)>;
using FaultyWriter = std::function<PagedCache(KernelBackend& real, PagedWrite call)>;
using FaultyQuantizer = std::function<Weights(KernelBackend& real, Quantization call)>;

// A fault added to a backend, to show that the probes catch it. Judges read only observations, so
// they cannot know that it was planted.
struct PlantedFault {
  std::string name;
  std::string description;

  // Its kernel. `write`, if given, takes the place of `damage` in a paged write.
  void (*damage)(Quantized& cache, const ScaleGrid& grid) = nullptr;  // V, once it is written
  void (*writer_declares)(CacheFormat& format) = nullptr;             // and then keeps to
  FaultyWriter write;
  FaultyKernel<PagedAttention> attend;
  FaultyKernel<Gemm> multiply;
  FaultyKernel<Moe> mix;

  // For the self-test: the right diagnosis, and where it is planted.
  std::string_view cause;
  std::string format = "nvfp4";
  std::string emulation = "plain";

  // Or one of these kernels.
  FaultyQuantizer quantize;
  void (*freeze)(GraphReplay& call) = nullptr;  // gives the replay what the graph wrongly keeps
  FaultyKernel<GroupedGemm> multiply_groups;
  FaultyKernel<LatentAttention> attend_latent;
  FaultyKernel<DeltaRule> recur;

  // The first part of the ids of the checks of its kernel.
  std::string_view operation() const;
};

const std::vector<PlantedFault>& planted_faults();

std::unique_ptr<KernelBackend> plant(const PlantedFault& fault,
                                     std::unique_ptr<KernelBackend> backend);

}  // namespace quantgate
