#include "runners/layers/designed_model.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/errors.hpp"
#include "core/interrupt.hpp"
#include "core/parallel.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "reference/minifloat.hpp"
#include "runners/kernels/adapter/message.hpp"

namespace quantgate {
namespace {

using Role = DesignedMatrix::Role;
using Coverage = DeclaredQuantization::Coverage;

constexpr size_t values_in_a_shard = size_t{1} << 27;

std::string module_of(const std::string& tensor) {
  return tensor.ends_with(".weight") ? std::string(parent_of(tensor)) : tensor;
}

TensorShape shape_in(const Json& sizes) {
  TensorShape shape;
  std::ranges::transform(sizes.items(), std::back_inserter(shape), size_in);
  return shape;
}

// A recurrent head remembers from ten tokens to a hundred, and a sink takes a share that shows.
std::vector<float> plain_values(const ModulePlace& place, size_t count, uint64_t seed) {
  struct Spread {
    double middle;
    double reach;
  };
  static const std::map<std::string_view, Spread> by_leaf = {
      {"A_log", {-3, 0.8}}, {"dt_bias", {0, 0.7}}, {"conv1d", {0, 0.8}},
      {"sinks", {2, 1.5}},  {"bias", {0, 0.5}},    {"e_score_correction_bias", {0, 0.08}}};
  const bool is_varied = place.region == Region::decoder && place.is_norm();
  const Spread spread =
      by_leaf.contains(place.leaf()) ? by_leaf.at(place.leaf()) : Spread{1, is_varied ? 0.4 : 0};
  Random random(seed, place.name);
  std::vector<float> values(count);
  for (float& value : values) {
    value = round_to_bf16(
        static_cast<float>(spread.middle + spread.reach * (2 * random.uniform() - 1)));
  }
  return values;
}

Tensor inputs_first(const DesignedMatrix& matrix) {
  const std::vector<float> values = matrix.values();
  std::vector<float> turned(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    turned[i % matrix.columns * matrix.rows + i / matrix.columns] = values[i];
  }
  return float_tensor("BF16", {matrix.columns, matrix.rows}, turned);
}

}  // namespace

ModelConfigs::ModelConfigs(const std::string& path, const std::optional<std::string>& ggml_library)
    : files(Checkpoint::configs_of(path, ggml_library)),
      config(files.config),
      quantization(files, config) {}

DesignedModel::DesignedModel(const ModelConfigs& configs, const Json& outline, uint64_t seed)
    : configs_(configs), config_(outline.at("config")), seed_(seed) {
  if (configs.quantization.transforms_weights) {
    throw CheckError(
        "the model's config declares rotations, which quantgate cannot write; probe without "
        "--model");
  }
  const Json::Object tensors = outline.at("tensors").members();
  choose_layers(tensors);
  for (const auto& [name, shape] : tensors) {
    const ModulePlace place(module_of(name));
    if (place.region == Region::ends ||
        (place.region == Region::decoder && place.layer < layers_)) {
      add(name, shape_in(shape));
    }
  }
  note_later_formats();
}

// Engines quantize no router, whatever the config says.
const Scheme* DesignedModel::scheme_of(const std::string& module) const {
  const ModulePlace place(module);
  if (configs_.quantization.declarations.empty() || place.is_router() || place.is_embedding() ||
      place.leaf() == "shared_expert_gate") {
    return nullptr;
  }
  const DeclaredQuantization& declared = configs_.quantization.declarations[0];
  const Promise promise = declared.promise({module, place}, place);
  bool is_covered = place.region == Region::decoder;
  if (place.is_head()) {
    is_covered =
        declared.coverage == Coverage::every_linear && !configs_.config.may_tie_embeddings();
  } else if (declared.coverage == Coverage::routed_experts) {
    is_covered = place.is_routed_expert();
  } else if (declared.coverage == Coverage::those_that_are) {
    is_covered = place.is_projection();
  }
  return promise.is_named || is_covered ? promise.scheme : nullptr;
}

void DesignedModel::choose_layers(const Json::Object& tensors) {
  std::map<size_t, std::set<std::string>> contents;
  for (const auto& [name, shape] : tensors) {
    const std::string module = module_of(name);
    if (const ModulePlace place(module);
        place.region == Region::decoder && place.expert.value_or(0) == 0) {
      const Scheme* scheme = shape.items().size() > 1 ? scheme_of(module) : nullptr;
      contents[place.layer].insert(place.path + shape.dump() +
                                   DesignedMatrix{.scheme = scheme}.format());
    }
  }
  const Json::Array types = config_.text["layer_types"].items_or_none();
  std::set<std::set<std::string>> kinds;
  for (auto& [layer, kind] : contents) {
    kind.insert(layer < types.size() ? types[layer].dump() : "");
    layers_ = kinds.insert(kind).second ? layer + 1 : layers_;
  }
  if (layers_ == 0) {
    throw CheckError("transformers gives this model no decoder layers; give a language model");
  }
}

void DesignedModel::add(const std::string& name, const TensorShape& shape) {
  const std::string module = module_of(name);
  const ModulePlace place(module);
  if (shape.size() == 3 && place.is_routed_expert()) {
    add_stack(name, shape);
  } else if (shape.size() == 2 && module != name) {
    add_matrix(module, shape);
  } else {
    stored_.push_back({name, shape});
    tensors_[place.name] = plain_values(place, element_count(shape), seed_);
  }
  if (place.leaf() == "k_proj" && kv_scale(false) != 1) {
    const bool by_projection = configs_.quantization.declarations.at(0).loader == Loader::modelopt;
    for (const char side : {'k', 'v'}) {
      const std::string scale =
          fmt::format("{}.{}{}_scale", parent_of(module),
                      by_projection ? fmt::format("{}_proj.", side) : "", side);
      stored_.push_back({scale, by_projection ? TensorShape() : TensorShape{1}});
      tensors_[canonical_name(scale)] = {kv_scale(side == 'v')};
    }
  }
}

void DesignedModel::add_matrix(const std::string& module, const TensorShape& shape) {
  const ModulePlace place(module);
  DesignedMatrix matrix{module, shape[0], shape[1], scheme_of(module), seed_};
  if (place.is_embedding() || place.is_head()) {
    matrix.role = place.is_head() ? Role::head : Role::embedding;
  }
  matrices_.emplace(place.name, matrix);
  stored_.push_back({module, shape, {place.name}});
}

// transformers stacks a layer's experts. Quantizers give each its own tensors, but for gpt-oss.
void DesignedModel::add_stack(const std::string& name, const TensorShape& shape) {
  const std::string module = module_of(name);
  const ModulePlace place(module);
  const auto of_expert = [&](std::string_view stack, size_t expert, std::string_view part) {
    return fmt::format("{}.{}.{}", parent_of(stack), expert, part);
  };
  const bool is_fused = place.leaf() == "gate_up_proj";
  const bool turns = config_.model_type == "gpt_oss";
  const size_t rows = shape[turns ? 2 : 1];
  const size_t columns = shape[turns ? 1 : 2];
  const std::string_view part = is_fused ? "gate_proj" : place.leaf();
  if (module == name && !turns && scheme_of(of_expert(module, 0, part)) != nullptr) {
    for (size_t expert = 0; expert < shape[0]; ++expert) {
      add_matrix(of_expert(module, expert, part), {is_fused ? rows / 2 : rows, columns});
      if (is_fused) {
        add_matrix(of_expert(module, expert, "up_proj"), {rows / 2, columns});
      }
    }
    return;
  }
  const Scheme* scheme = module == name && !turns ? nullptr : scheme_of(module);
  if (scheme != nullptr && scheme->loader != Loader::mxfp4) {
    throw CheckError(
        fmt::format("the config makes the stack {} {}, which quantgate cannot write; "
                    "docs/served-layers.md lists the formats that it can",
                    excerpt(module, 120), scheme->name));
  }
  Stored& stack = stored_.emplace_back(Stored{name, shape});
  for (size_t expert = 0; expert < shape[0]; ++expert) {
    const std::string& own =
        stack.matrices.emplace_back(of_expert(place.name, expert, place.leaf()));
    matrices_.emplace(own, DesignedMatrix{own, rows, columns, scheme, seed_});
  }
}

void DesignedModel::note_later_formats() {
  std::set<std::string> kept;
  for (const auto& [name, matrix] : matrices_) {
    const ModulePlace place(name);
    if (place.region != Region::decoder || place.expert.value_or(0) > 0 || matrix.module == name) {
      continue;
    }
    kept.insert(place.path + " as " + matrix.format());
    const Json::Array types = configs_.config.text["layer_types"].items_or_none();
    for (size_t layer = layers_; layer < configs_.config.layers; ++layer) {
      const std::string later = replace_all(matrix.module, fmt::format("layers.{}.", place.layer),
                                            fmt::format("layers.{}.", layer));
      // A config that lists its layers says nothing of a module that a layer lacks.
      if (const Scheme* scheme = scheme_of(later);
          scheme != nullptr && matrix.scheme != nullptr &&
          (layer >= types.size() || types[layer] == types[place.layer])) {
        formats_left_out_.insert(place.path + " as " + DesignedMatrix{.scheme = scheme}.format());
      }
    }
  }
  std::erase_if(formats_left_out_, [&](const std::string& one) { return kept.contains(one); });
}

const DesignedMatrix* DesignedModel::matrix(const std::string& name) const {
  const auto found = matrices_.find(name);
  return found == matrices_.end() ? nullptr : &found->second;
}

std::vector<float> DesignedModel::tensor(const std::string& name) const {
  return tensors_.contains(name) ? tensors_.at(name) : std::vector<float>();
}

std::vector<std::string> DesignedModel::names_in(size_t layer) const {
  const std::string prefix = fmt::format("layers.{}.", layer);
  std::vector<std::string> names;
  const auto add_from = [&](const auto& all) {
    for (auto it = all.lower_bound(prefix); it != all.end() && it->first.starts_with(prefix);
         ++it) {
      names.push_back(it->first);
    }
  };
  add_from(matrices_);
  add_from(tensors_);
  return names;
}

float DesignedModel::kv_scale(bool of_v) const {
  if (configs_.quantization.kv_scales == QuantizationConfig::KvScales::undeclared) {
    return 1;
  }
  return of_v ? 0.125F : 0.25F;
}

size_t DesignedModel::cache_bytes_per_token() const {
  size_t values = 0;
  for (const auto& [name, matrix] : matrices_) {
    if (is_one_of(leaf_of(name), {"k_proj", "v_proj", "qkv_proj", "kv_a_proj_with_mqa"})) {
      values += matrix.rows;
    }
  }
  return 2 * values;
}

Tensors DesignedModel::tensors_of(const Stored& stored) const {
  if (stored.matrices.empty()) {
    return {
        {stored.name, float_tensor(stored.name.ends_with("_scale") ? "F32" : "BF16", stored.shape,
                                   tensors_.at(canonical_name(module_of(stored.name))))}};
  }
  const bool is_stack = stored.shape.size() == 3;
  Tensors all;
  for (const std::string& name : stored.matrices) {
    const DesignedMatrix& matrix = matrices_.at(name);
    const bool turns = is_stack && matrix.scheme == nullptr && config_.model_type == "gpt_oss";
    for (auto& [suffix, part] :
         turns ? Tensors{{".weight", inputs_first(matrix)}} : stored_tensors(matrix)) {
      Tensor& whole = all[stored.name + (is_stack && suffix == ".weight" ? "" : suffix)];
      whole.dtype = part.dtype;
      whole.shape = part.shape;
      whole.shape.insert(whole.shape.begin(), is_stack ? 1 : 0, stored.matrices.size());
      whole.bytes.insert(whole.bytes.end(), part.bytes.begin(), part.bytes.end());
    }
  }
  return all;
}

void DesignedModel::write(const std::function<void(Tensors)>& take_shard) const {
  for (size_t first = 0, end = 0; first < stored_.size(); first = end) {
    throw_if_interrupted();
    for (size_t values = 0; end < stored_.size() && values < values_in_a_shard; ++end) {
      values += element_count(stored_[end].shape);
    }
    std::vector<Tensors> parts(end - first);
    parallel_for(parts.size(), available_threads(),
                 [&](size_t i) { parts[i] = tensors_of(stored_[first + i]); });
    Tensors shard;
    std::ranges::for_each(parts, [&](Tensors& part) { shard.merge(part); });
    take_shard(std::move(shard));
  }
}

}  // namespace quantgate
