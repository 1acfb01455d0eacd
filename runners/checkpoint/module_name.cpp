#include "runners/checkpoint/module_name.hpp"

#include <algorithm>
#include <charconv>
#include <unordered_map>

namespace quantgate {
namespace {

const std::unordered_map<std::string_view, std::string_view> other_spellings = {
    {"block_sparse_moe", "mlp"},
    {"feed_forward", "mlp"},
    {"ffn", "mlp"},
    {"router", "gate"},
    {"shared_experts", "shared_expert"},
    {"w1", "gate_proj"},
    {"w3", "up_proj"},
    {"w2", "down_proj"},
    {"gate_up_proj_bias", "gate_up_proj.bias"},
    {"down_proj_bias", "down_proj.bias"},
    // GGUF
    {"blk", "layers"},
    {"token_embd", "embed_tokens"},
    {"output_norm", "norm"},
    {"attn_norm", "input_layernorm"},
    {"ffn_norm", "post_attention_layernorm"},
    {"attn_q", "self_attn.q_proj"},
    {"attn_k", "self_attn.k_proj"},
    {"attn_v", "self_attn.v_proj"},
    {"attn_output", "self_attn.o_proj"},
    {"attn_q_norm", "self_attn.q_norm"},
    {"attn_k_norm", "self_attn.k_norm"},
    {"attn_kv_a_mqa", "self_attn.kv_a_proj_with_mqa"},
    {"ffn_gate", "mlp.gate_proj"},
    {"ffn_up", "mlp.up_proj"},
    {"ffn_down", "mlp.down_proj"},
    {"ffn_gate_inp", "mlp.gate"},
    {"ffn_gate_exps", "mlp.experts.gate_proj"},
    {"ffn_up_exps", "mlp.experts.up_proj"},
    {"ffn_gate_up_exps", "mlp.experts.gate_up_proj"},
    {"ffn_down_exps", "mlp.experts.down_proj"},
    {"ffn_gate_inp_shexp", "mlp.shared_expert_gate"},
    {"ffn_gate_shexp", "mlp.shared_expert.gate_proj"},
    {"ffn_up_shexp", "mlp.shared_expert.up_proj"},
    {"ffn_down_shexp", "mlp.shared_expert.down_proj"}};

// These mean something only after the part before them.
std::string_view spelling_after(std::string_view before, std::string_view part) {
  if (before.empty() && part == "output") {
    return "lm_head";
  }
  if (leaf_of(before) == "mlp" && (part == "input_linear" || part == "output_linear")) {
    return part == "input_linear" ? "experts.gate_up_proj" : "experts.down_proj";
  }
  const auto found = other_spellings.find(part);
  return found == other_spellings.end() ? part : found->second;
}

// The number that follows `word` as a part of its own, and where the word starts and it ends.
struct Numbered {
  size_t start;
  size_t end;
  size_t number;
};

std::optional<Numbered> find_numbered(std::string_view name, std::string_view word) {
  for (size_t at = name.find(word); at != std::string_view::npos; at = name.find(word, at + 1)) {
    size_t number = 0;
    const auto [end, error] = std::from_chars(name.begin() + at + word.size(), name.end(), number);
    if (error == std::errc() && (at == 0 || name[at - 1] == '.') &&
        (end == name.end() || *end == '.')) {
      return Numbered{at, static_cast<size_t>(end - name.begin()), number};
    }
  }
  return std::nullopt;
}

}  // namespace

std::string_view without_wrappers(std::string_view module) {
  for (size_t dot = module.find('.');
       dot != std::string_view::npos &&
       is_one_of(module.substr(0, dot), {"model", "language_model", "backbone", "transformer"});
       dot = module.find('.')) {
    module.remove_prefix(dot + 1);
  }
  return module;
}

std::string canonical_name(std::string_view module) {
  module = without_wrappers(module);
  std::string name;
  name.reserve(module.size() + 16);
  for (size_t start = 0; start < module.size();) {
    const size_t end = std::min(module.find('.', start), module.size());
    const std::string_view part = module.substr(start, end - start);
    start = end + 1;
    if (part != "layer" || leaf_of(name) != "gate") {  // Granite's router wraps a layer
      const std::string_view spelling = spelling_after(name, part);
      name.append(name.empty() ? "" : ".").append(spelling);
    }
  }
  return name;
}

std::string_view leaf_of(std::string_view module) {
  return module.substr(module.rfind('.') + 1);
}

std::string_view parent_of(std::string_view module) {
  const size_t dot = module.rfind('.');
  return module.substr(0, dot == std::string_view::npos ? 0 : dot);
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool contains_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return contains(text, part); });
}

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> all) {
  return std::ranges::find(all, text) != all.end();
}

ModulePlace::ModulePlace(std::string_view module) : name(canonical_name(module)), path(name) {
  std::optional<Numbered> first;
  for (const std::string_view word : {"layers.", "blocks.", "h.", "mtp."}) {
    if (const auto found = find_numbered(name, word);
        found && (!first || found->start < first->start)) {
      first = found;
    }
  }
  if (first) {
    stack = parent_of(std::string_view(name).substr(0, first->end));
    layer = first->number;
    path = name.substr(std::min(first->end + 1, name.size()));
    region = Region::decoder;
  }
  if (const auto found = find_numbered(path, "experts.")) {
    expert = found->number;
    const size_t dot = found->start + std::string_view("experts").size();
    path.erase(dot, found->end - dot);
  }
  const std::string_view outer = first ? stack : name;
  if (contains(outer, "mtp")) {
    region = Region::draft;
  } else if (contains_any(outer, {"vis", "audio", "encoder", "tower", "projector", "talker"}) ||
             outer.starts_with("v.")) {
    region = Region::tower;
  }
}

bool ModulePlace::is_routed_expert() const {
  return path.starts_with("experts.") || contains(path, ".experts.");
}

bool ModulePlace::is_router() const {
  return leaf() == "gate" || leaf_of(parent_of(name)) == "gate";
}

bool ModulePlace::is_embedding() const {
  return region == Region::ends &&
         is_one_of(leaf(), {"embed_tokens", "embed", "embeddings", "tok_embeddings", "wte",
                            "word_embeddings", "embed_in"});
}

bool ModulePlace::is_head() const {
  return region == Region::ends &&
         is_one_of(leaf(), {"lm_head", "head", "embed_out", "output_layer"});
}

bool ModulePlace::is_norm() const {
  return contains(leaf(), "norm") || leaf().starts_with("ln_");
}

bool ModulePlace::is_projection() const {
  return follows_norm() || is_one_of(leaf(), {"o_proj", "down_proj", "out_proj"});
}

bool ModulePlace::follows_norm() const {
  return is_one_of(leaf(), {"q_proj", "k_proj", "v_proj", "qkv_proj", "gate_proj", "up_proj",
                            "gate_up_proj", "q_a_proj", "q_b_proj", "kv_a_proj_with_mqa",
                            "kv_b_proj", "in_proj_qkv", "in_proj_z", "in_proj_qkvz"});
}

const std::vector<Fusion>& fusions() {
  static const std::vector<Fusion> all = {{"qkv_proj", {"q_proj", "k_proj", "v_proj"}},
                                          {"gate_up_proj", {"gate_proj", "up_proj"}},
                                          {"wqkv", {"wq", "wk", "wv"}},
                                          {"fused_qkv_a_proj", {"q_a_proj", "kv_a_proj_with_mqa"}},
                                          {"in_proj_qkvz", {"in_proj_qkv", "in_proj_z"}},
                                          {"in_proj_ba", {"in_proj_b", "in_proj_a"}}};
  return all;
}

}  // namespace quantgate
