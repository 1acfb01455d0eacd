// Is every layer, expert and projection there? An index lists only what was exported, and engines
// do not check that a quantized model's every parameter was loaded.

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "probes/checkpoint/layer_contents.hpp"
#include "probes/checkpoint/survey.hpp"

namespace quantgate {
namespace {

// A module that has one of `signs` needs one weight of each of `needs`.
struct Companions {
  std::vector<std::string_view> signs;
  std::vector<std::vector<std::string_view>> needs;
};

std::vector<Companions> companions_in(const ModelConfig& config) {
  const std::string activation =
      config.text["mlp_hidden_act"].text_or(config.text["hidden_act"].text_or("silu"));
  std::vector<Companions> all = {
      {{"up_proj", "gate_up_proj"}, {{"down_proj"}}},
      {{"down_proj"}, {{"up_proj", "gate_up_proj"}}},
      {{"q_proj", "k_proj", "v_proj", "qkv_proj", "q_b_proj", "kv_b_proj"},
       {{"o_proj", "out_proj", "dense"}, {"q_proj", "qkv_proj", "q_b_proj", "attn_q_b"}}},
      {{"q_a_proj", "q_b_proj"}, {{"q_a_proj"}, {"q_b_proj"}}},
      {{"kv_b_proj"}, {{"kv_a_proj_with_mqa"}}},
      {{"in_proj_qkv", "in_proj_qkvz", "in_proj_z"},
       {{"in_proj_qkv", "in_proj_qkvz"}, {"out_proj"}}}};
  if (!config.layers_differ()) {
    all.push_back({{"k_proj", "v_proj"}, {{"k_proj"}, {"v_proj"}}});
  }
  if (activation == "silu" || activation == "swish") {
    all.push_back({{"up_proj"}, {{"gate_proj"}}});
  }
  return all;
}

// No architecture has these in some layers of a kind and not in others.
bool is_never_optional(std::string_view path) {
  const std::string_view leaf = leaf_of(path);
  return ModulePlace(path).is_projection() ||
         is_one_of(leaf, {"input_layernorm", "post_attention_layernorm", "q_norm", "k_norm",
                          "q_a_layernorm", "kv_a_layernorm", "conv1d", "A_log", "dt_bias",
                          "in_proj_a", "in_proj_b", "in_proj_ba", "gate", "shared_expert_gate"}) ||
         (leaf == "bias" && ModulePlace(parent_of(path)).is_projection());
}

bool has_mixer(const LayerContents& layer) {
  return layer.has_any({"attn.", "attention.", "attn_", "mamba.", "conv.", "ssm_", "mixer."});
}

bool has_feed_forward(const LayerContents& layer) {
  return layer.has_any({"mlp.", "moe.", "experts."});
}

// Modules with the same of these are of one kind: "self_attn" may be MLA in one layer and a
// recurrence in the next.
std::string kind_of(const LayerContents& layer, std::string_view path) {
  const std::string module(path.substr(0, path.find('.') + 1));
  if (module == "mixer.") {
    return fmt::format("{}{}{}{}", module, layer.has_experts(), layer.has_any({"conv1d", "A_log"}),
                       layer.has_any({"o_proj", "q_proj"}));
  }
  if (module == "mlp.") {
    return fmt::format("{}{}{}{}", module, layer.has_experts(), layer.stacked_experts.empty(),
                       layer.has_any({"gate_up_proj"}));
  }
  std::string kind = module;
  for (const char* sign : {"A_log", "dt_bias", "kv_", "qkv", "query_key_value"}) {
    kind += !module.empty() && layer.has_under(module + sign) ? sign : "";
  }
  return kind;
}

class Inventory {
 public:
  Inventory(const StoredModel& model, Survey& survey)
      : contents(model), config_(model.config), survey_(survey) {}

  void check() {
    check_ends();
    for (size_t number = 0; number < std::min<size_t>(config_.layers, max_checkpoint_tensors);
         ++number) {
      if (!contents.layers.contains(number)) {
        lacks("the checkpoint",
              fmt::format("layer {}, and num_hidden_layers is {}", number, config_.layers));
      }
    }
    for (const auto& [number, layer] : contents.layers) {
      const std::string name = fmt::format("layer {}", number);
      if (number < config_.layers) {
        check_halves(name, number, layer);
        decoder_.emplace_back(name, &layer);
      } else if (config_.draft_key().empty() &&
                 !layer.has_any({"eh_proj", "enorm", "nextn", "mtp"})) {
        survey_.add_fault(
            name, "wrong-shape"_cause,
            fmt::format("is past the config's num_hidden_layers, {}", config_.layers));
      }
      check_within(name, layer);
    }
    for (const auto& [number, layer] : contents.draft_layers) {
      check_within(fmt::format("MTP layer {}", number), layer);
    }
    if (!config_.layers_differ()) {
      check_against_peers();
    }
    if (config_.experts > 1 &&
        std::ranges::none_of(
            decoder_,
            [](auto& layer) {
              return layer.second->has_experts() || layer.second->has_any({"expert", "moe"});
            }) &&
        config_.size({"first_k_dense_replace"}) < config_.layers) {
      lacks("the checkpoint",
            fmt::format("experts, and the config has {} in a layer", config_.experts));
    }
  }

  const ModelContents contents;

 private:
  void lacks(const std::string& subject, const std::string& what) {
    if (said_.size() < max_checkpoint_tensors && said_.insert(subject + what).second) {
      survey_.add_fault(subject, "missing-tensor"_cause, "has no " + what);
    }
  }

  void check_ends() {
    if (config_.size({"draft_vocab_size"}) > 0 ||
        contains(config_.whole["architectures"].dump(), "Eagle")) {
      return;  // a draft model borrows them
    }
    const Json::Array classes = config_.whole["architectures"].items_or_none();
    const bool generates =
        classes.empty() || contains_any(classes[0].text_or(""), {"CausalLM", "Generation"});
    if (!contents.has_embeddings && !(contents.has_head && config_.may_tie_embeddings())) {
      lacks("the checkpoint", "embeddings");
    }
    if (!contents.has_head && generates && !config_.may_tie_embeddings()) {
      lacks("the checkpoint", "lm_head, and tie_word_embeddings is false");
    }
    if (!contents.has_last_norm &&
        contents.layers.begin()->second.paths.contains("input_layernorm")) {
      lacks("the checkpoint", "norm after its last layer");
    }
  }

  void check_halves(const std::string& name, size_t number, const LayerContents& layer) {
    if (config_.layers_differ()) {
      return;
    }
    if (has_mixer(layer) != has_feed_forward(layer) && has_whole_layers_ &&
        !layer.has_under("mixer.")) {
      lacks(name, has_mixer(layer) ? "feed-forward weights" : "attention weights");
    }
    const std::string type = number < layer_types_.size() ? layer_types_[number].text_or("") : "";
    if (has_gated_delta_ && type.ends_with("attention") && has_mixer(layer) &&
        (type == "linear_attention") != layer.has_under("linear_attn.")) {
      survey_.add_fault(
          name, "wrong-shape"_cause,
          "has another kind of attention than layer_types gives it, " + excerpt(type, 40));
    }
  }

  void check_within(const std::string& name, const LayerContents& layer) {
    for (const std::string& path : layer.paths) {
      // Indexers and adapters reuse these names in part.
      const std::string parent = std::string(parent_of(path)) + ".";
      if (!is_one_of(leaf_of(parent_of(path)),
                     {"self_attn", "linear_attn", "mlp", "experts", "shared_expert"})) {
        continue;
      }
      for (const auto& [signs, needs] : companions_) {
        for (const auto& any : needs) {
          if (std::ranges::count(signs, leaf_of(path)) > 0 &&
              std::ranges::none_of(any, [&](std::string_view leaf) {
                return layer.paths.contains(parent + std::string(leaf)) ||
                       layer.paths.contains(leaf);
              })) {
            lacks(name, parent + std::string(any.front()));
          }
        }
      }
    }
    if (layer.paths.contains("self_attn.o_proj") &&
        !layer.has_any({"q_", "_q", "qkv", "query", "pack", ".wq"})) {
      lacks(name, "self_attn.q_proj");
    }
    check_experts(name, layer);
  }

  void check_experts(const std::string& name, const LayerContents& layer) {
    const size_t experts = config_.experts;
    if (experts == 0) {
      return;
    }
    const auto has_other_count = [&](const std::string& path, size_t count) {
      survey_.add_fault(
          name, count < experts ? "missing-tensor"_cause : "wrong-shape"_cause,
          fmt::format("has {} experts in {}, and the config has {}", count, path, experts));
    };
    for (const auto& [path, count] : layer.stacked_experts) {
      if (count != experts) {
        has_other_count(path, count);
      }
    }
    for (const auto& [path, numbers] : layer.experts) {
      if (*numbers.rbegin() >= experts || experts > max_checkpoint_tensors) {
        has_other_count(path, *numbers.rbegin() + 1);
        continue;
      }
      for (size_t expert = 0; expert < experts && numbers.size() < experts; ++expert) {
        if (!numbers.contains(expert)) {
          lacks(name, fmt::format("{}.{}.{}", parent_of(path), expert, leaf_of(path)));
        }
      }
    }
    if (layer.paths.contains("mlp.gate") && !layer.has_experts() &&
        !layer.has_under("mlp.experts")) {
      lacks(name, "experts, though it has a router");
    }
    // Its norms tell whether it has the usual names.
    if (layer.has_under("mlp.experts.") && layer.paths.contains("input_layernorm") &&
        !layer.has_any({"gate.", "rout"}) && !layer.paths.contains("mlp.gate")) {
      lacks(name, "mlp.gate");
    }
    if (layer.has_experts() && !layer.has_any({"share", "shexp"}) &&
        config_.size({"n_shared_experts", "shared_expert_intermediate_size"}) > 0) {
      lacks(name, "shared expert, which the config declares");
    }
  }

  // A weight of an unknown name is missing if all other layers of its kind have it, three at least.
  // First and last layers are often special.
  void check_against_peers() {
    std::map<std::string, std::map<std::string, size_t>> holders;  // by kind and path
    std::map<std::string, std::set<size_t>> layers_of_kind;
    for (size_t i = 0; i < decoder_.size(); ++i) {
      const LayerContents& layer = *decoder_[i].second;
      for (const std::string& path : layer.paths) {
        const std::string kind = kind_of(layer, path);
        ++holders[kind][path];
        layers_of_kind[kind].insert(i);
      }
      layers_of_kind[""].insert(i);  // of what lies in the layer itself
    }
    for (const auto& [kind, counts] : holders) {
      const std::set<size_t>& peers = layers_of_kind[kind];
      for (const auto& [path, count] : counts) {
        const bool needed =
            count < peers.size() && is_never_optional(path) && !contains(path, "indexer");
        const bool usual = count >= 3 && count + 1 == peers.size();
        for (const size_t i : needed || usual ? peers : std::set<size_t>()) {
          if (!decoder_[i].second->paths.contains(path) &&
              (needed || (i != *peers.begin() && i != *peers.rbegin() && contains(path, ".")))) {
            lacks(decoder_[i].first, path);
          }
        }
      }
    }
  }

  template <class Test>
  bool any_layer(Test test) const {
    return std::ranges::any_of(contents.layers, [&](auto& layer) { return test(layer.second); });
  }

  const ModelConfig& config_;
  Survey& survey_;
  std::vector<Companions> companions_ = companions_in(config_);
  Json::Array layer_types_ = config_.text["layer_types"].items_or_none();
  bool has_whole_layers_ =
      any_layer([](auto& layer) { return has_mixer(layer) && has_feed_forward(layer); });
  bool has_gated_delta_ = any_layer([](auto& layer) { return layer.has_under("linear_attn."); });
  std::vector<std::pair<std::string, const LayerContents*>> decoder_;
  std::set<std::string> said_;
};

void observe(const Inspected& inspected, Survey& survey) {
  const StoredModel& model = inspected.model;
  if (!model.is_whole()) {
    survey.summary =
        "the folder is judged on what it holds, since it lacks a shard, a config with "
        "num_hidden_layers, or both an index and embeddings";
    return;
  }
  Inventory inventory(model, survey);
  if (inventory.contents.layers.empty()) {
    survey.doubt = fmt::format(
        "the config has {}, and no tensor is named as a layer's; check that the export wrote them",
        count_of(model.config.layers, "layer", "layers"));
    return;
  }
  inventory.check();
  survey.examined = model.config.layers;
  survey.summary = fmt::format(
      "{} whole{}", count_of(model.config.layers, "layer is", "layers are"),
      model.config.experts > 1 ? fmt::format(", with all {} experts", model.config.experts) : "");
  survey.reach =
      "Layers: by the config's counts, the usual projections and each other. A tensor of another "
      "name that every layer lacks needs --against.";
  survey.fix = "download or export the model again, and check that config.json belongs to it";
}

}  // namespace

CheckpointCheck checkpoint_layers() {
  return survey_check("layers", "Every layer and expert of the config is there", observe);
}

}  // namespace quantgate
