#pragma once

#include "reference/moe.hpp"
#include "runners/layers/designed_model.hpp"

namespace quantgate {

// A designed model's mixture of experts, with its router and its shared expert. The routing comes
// from the config and not from the engine, which may have lost some of it.
struct MoeBlock {
  struct Projection {
    const DesignedMatrix* matrix;
    std::vector<float> bias;
  };
  struct Mlp {
    std::vector<Projection> first;  // gate and up; the two fused; or up alone
    Projection down;
  };
  enum class Gating { halves, interleaved, squared_relu };

  // Throws Unsupported for an architecture whose block is not known.
  MoeBlock(const DesignedModel& model, size_t layer);

  size_t hidden() const { return router.matrix->columns; }

  // [tokens, experts]
  std::vector<float> logits(const std::vector<float>& x, Precision precision) const;

  // [tokens, hidden]. `inner` is how the input of each down projection is quantized.
  std::vector<double> output(const std::vector<float>& x, Precision precision,
                             const ActivationFormat& inner = {}) const;

  Projection router{};
  Routing routing{};
  std::vector<Mlp> experts;
  std::optional<Mlp> shared;
  const DesignedMatrix* shared_gate = nullptr;
  SwiGlu swiglu;
  Gating gating = Gating::halves;
  bool up_first = false;
};

}  // namespace quantgate
