#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/json.hpp"
#include "core/settings.hpp"

namespace quantgate::reference_model {

// The reference with a server's formats emulated.
struct Twin {
  std::string name;         // "nvfp4 cache, bf16 activations"
  std::string declaration;  // the flags that say so, where they are not known
  Json::Object rounding;    // as Twin in scorer_pass.py has it
  std::string cache;        // V's format; empty for one of 16 bits or more
  bool has_four_bit_activations = false;
  bool is_coarse = false;  // so much that BF16 products add nothing to its cost
  bool has_global_scales = false;
};

struct CheckpointFormats {
  std::set<std::string> activations;  // of its quantized layers
  std::string dtype;                  // that its config names
  bool is_gguf = false;
  bool interleaves = false;
};

struct Twins {
  std::vector<Twin> candidates;
  std::string unknown;  // what keeps the one right twin from being known; else there is just that

  // Of answers, after which no more would decide.
  size_t most_rounds() const;
};

Twins twins_of(const Settings& settings, const CheckpointFormats& checkpoint);

Json to_json(const Twin& twin);
Twin twin_from_json(const Json& json);  // throws DataError

}  // namespace quantgate::reference_model
