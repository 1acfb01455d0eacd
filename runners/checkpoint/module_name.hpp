#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What a module is, by its name. Producers, engines, transformers and GGUF each spell names their
// own way, so everything else goes by the canonical one.
namespace quantgate {

// "layers.0.mlp.experts.7.gate_proj" for "model.layers.0.block_sparse_moe.experts.7.w1".
std::string canonical_name(std::string_view module);

// "layers.0" for "model.language_model.layers.0".
std::string_view without_wrappers(std::string_view module);

// "up_proj", and "layers.0.mlp", of "layers.0.mlp.up_proj".
std::string_view leaf_of(std::string_view module);
std::string_view parent_of(std::string_view module);

bool contains(std::string_view text, std::string_view part);
bool contains_any(std::string_view text, std::initializer_list<std::string_view> parts);
bool is_one_of(std::string_view text, std::initializer_list<std::string_view> all);

enum class Region {
  ends,     // embeddings, the last norm and the head
  decoder,  // a layer of the language model
  draft,    // an MTP head, which runs only under speculation
  tower,    // a vision or audio encoder
};

struct ModulePlace {
  explicit ModulePlace(std::string_view module);

  std::string name;  // canonical
  Region region = Region::ends;
  std::string stack;  // "layers"; empty outside numbered layers
  size_t layer = 0;
  std::string path;  // in its layer, with no expert's number: "mlp.experts.up_proj"
  std::optional<size_t> expert;

  std::string_view leaf() const { return leaf_of(name); }
  bool is_routed_expert() const;
  bool is_router() const;
  bool is_embedding() const;
  bool is_head() const;
  bool is_norm() const;

  // One of the matrices that every library quantizes unless it is told not to.
  bool is_projection() const;

  // Its input comes straight from a norm.
  bool follows_norm() const;
};

// Projections that engines run as one GEMM, under the name of that GEMM.
struct Fusion {
  std::string_view fused;
  std::vector<std::string_view> parts;
};
const std::vector<Fusion>& fusions();

}  // namespace quantgate
