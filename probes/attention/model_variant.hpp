#pragma once

#include "probes/model_shapes.hpp"
#include "runners/kernels/forwarding_backend.hpp"

namespace quantgate {

// Some attention kernels are compiled anew for each shape and option, at up to minutes each. This
// has the probes make their calls in the model's variant of those, and refuses any other.
class ModelVariantOnly : public ForwardingBackend {
 public:
  ModelVariantOnly(KernelBackend& real, const ModelShapes& model)
      : ForwardingBackend(real), model_(model) {}

  ReaderConventions reader(std::string_view format) override;
  void attend(const PagedAttention& call, std::span<float> output) override;
  void attend_in_graph(const GraphReplay& call, std::span<float> output) override;

 private:
  void refuse_other_variants(const PagedAttention& call);

  const ModelShapes& model_;
};

}  // namespace quantgate
