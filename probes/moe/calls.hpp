#pragma once

#include <functional>
#include <vector>

#include "probes/common/inputs.hpp"
#include "runners/kernels/backend.hpp"

// Making calls of an MoE.
namespace quantgate {

struct MoeSizes {
  size_t tokens;
  size_t experts = 4;
  size_t hidden = 128;
  size_t inner = 128;
  Input input = Input::gaussian;
};

// Up is larger than gate, and each expert larger than the last, so that no two global scales agree.
Expert random_expert(const MoeConventions& conventions, size_t hidden, size_t inner, size_t number,
                     Input input, Random& random);

// Softmax routing to the best two.
Moe random_moe(const MoeConventions& conventions, const MoeSizes& sizes, Random& random);

// Draws BF16 logits on which no correct router can choose otherwise, and x.
void draw_logits(Moe& call, size_t tokens, Random& random);
void draw_tokens(Moe& call, size_t tokens, Input input, Random& random);

// Changes each routed expert's matrices.
std::function<void(Moe&)> on_all_weights(const std::function<void(Weights&)>& change);

}  // namespace quantgate
