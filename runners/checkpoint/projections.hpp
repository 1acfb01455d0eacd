#pragma once

#include "runners/checkpoint/weight_reader.hpp"

namespace quantgate {

// One matrix as a model's definition has it, wherever a checkpoint stacks, fuses or reorders it.
struct Projection {
  std::string name;   // canonical: "layers.3.mlp.experts.7.up_proj"
  size_t weight = 0;  // in its StoredModel
  size_t expert = 0;
  size_t rows = 0;
  size_t first_row = 0;
  size_t row_step = 1;     // gpt-oss interleaves gate and up
  size_t rotary_head = 0;  // GGUF interleaves the two halves of each head of q and k

  size_t stored_row(size_t row) const;
};

// One for each expert of a weight whose sizes are known.
std::vector<Projection> unstack(const StoredModel& model, size_t index, const Weight& weight);

// Gate and up, or q, k and v. None unless it fuses those in a way that the config tells.
std::vector<Projection> unfuse(const ModelConfig& config, const Projection& fused);

std::vector<float> read_projection(WeightReader& reader, const Projection& projection,
                                   const Window& window);

}  // namespace quantgate
