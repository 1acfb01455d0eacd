#pragma once

#include <string>
#include <vector>

#include "core/record.hpp"

// reference/server on made-up logits: each fault shifts them its own way in each layer, and
// rounding shifts them at random. The product chooses the passes and the rounds, and judges.
namespace quantgate::test {

struct MadeUpServer {
  uint64_t seed = 1;
  Settings settings = {{"kv_dtype", {"nvfp4"}}};
  double noise = 0.3;  // of a logit. A twin has 0.03, 0.1 or 0.3, as its cache has 16, 8 or 4 bits.
  int listed = 20;

  std::string fault;  // k-scale, v-scale, page-edge or rope; any other has no fingerprint
  double size = 0;
  std::vector<int64_t> layers;  // of 16; empty for all
  bool is_only_under_load = false;
  size_t stray_tokens = 0;  // the sampler takes the worst candidate, and the logprobs are right

  std::string doubt;              // that the reference is the served model
  double cost_of_the_scales = 1;  // the twin's noise, over that with scales that fit
};

struct SimulatedReference {
  explicit SimulatedReference(const MadeUpServer& server);

  Judgement judge(const std::string& id = "reference/server") const;

  Observations observations;
  size_t passes = 0;  // different ones
};

}  // namespace quantgate::test
