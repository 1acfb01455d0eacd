#include "runners/checkpoint/quantization_config.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "runners/checkpoint/checkpoint.hpp"

namespace quantgate {
namespace {

using Syntax = ModulePatterns::Syntax;

// Of each of these keys. GPTQ nests its lists.
std::vector<std::string> texts_under(const Json& config, std::initializer_list<const char*> keys) {
  std::vector<std::string> texts;
  for (const char* key : keys) {
    for (const Json& item :
         config[key].is_text() ? Json::Array{config[key]} : config[key].items_or_none()) {
      for (const Json& text : item.is_array() ? item.items() : Json::Array{item}) {
        texts.push_back(text.text_or(""));
      }
    }
  }
  return texts;
}

std::vector<std::string> left_out_of(const Json& config) {
  return texts_under(config,
                     {"ignore", "exclude_modules", "modules_to_not_convert", "ignored_layers"});
}

bool is_class_name(const std::string& target) {
  return !target.empty() && std::isupper(static_cast<unsigned char>(target[0])) != 0 &&
         !contains(target, ".");
}

bool is_of_class(const ModulePlace& place, const std::string& name) {
  if (contains_any(name, {"Experts", "MoE"})) {
    return place.is_routed_expert();
  }
  return contains(name, contains(place.leaf(), "embed") ? "Embedding" : "Linear");
}

Json inline_config_of(const ModelConfig& model) {
  for (const Json& found : {model.whole["quantization_config"], model.text["quantization_config"],
                            model.whole["compression_config"]}) {
    if (!members_or_none(found).empty()) {
      return found["quantization"].is_object() ? found["quantization"] : found;
    }
  }
  return {};
}

// vLLM serves NVFP4 as weight-only where every group says so.
bool has_only_weight_groups(const Json& config) {
  const Json::Object groups = members_or_none(config["config_groups"]);
  return !groups.empty() && std::ranges::all_of(groups, [](const auto& group) {
    return group.second["input_activations"].is_null();
  });
}

}  // namespace

DeclaredQuantization::DeclaredQuantization(std::string from, const Json& config,
                                           const ModelConfig& model)
    : file(std::move(from)) {
  const std::string algorithm = config["quant_algo"].text_or("");
  const bool is_modelopts = !algorithm.empty() || file == "hf_quant_config.json";
  const std::string stated =
      lower_case(config["quant_method"].text_or(file == "quantize_config.json" ? "gptq" : ""));
  const std::string format = config["format"].text_or(algorithm);
  method =
      excerpt((is_modelopts ? "modelopt" : stated) + (format.empty() ? "" : ", " + format), 80);

  if (is_modelopts || stated.starts_with("modelopt")) {
    if (stated == "fp8" || config["weight_block_size"].is_array()) {
      read_fp8(config, model);
      source_groups_ = std::exchange(groups_, {});
    }
    read_modelopt(config);
  } else if (stated == "compressed-tensors" || stated == "compressed_tensors") {
    read_compressed_tensors(config);
  } else if (stated == "fp8" || stated == "fbgemm_fp8" ||
             (stated.empty() && config["weight_block_size"].is_array())) {
    read_fp8(config, model);
  } else if (stated == "mxfp4") {
    loader = Loader::mxfp4;
    coverage = Coverage::routed_experts;
    groups_ = {{mxfp4_scheme(loader), {}, {"Linear"}}};
  } else if (is_one_of(stated, {"awq", "gptq", "auto-round"})) {
    read_integers(config);
  } else {
    loader = stated == "gguf" ? Loader::ggml : Loader::unknown;
    groups_ = {{{.loader = loader, .name = method, .is_known = loader == Loader::ggml},
                {},
                {"Linear", "Embedding"}}};
  }
  excluded = {left_out_of(config),
              loader == Loader::compressed_tensors ? Syntax::exact : Syntax::globs};
}

void DeclaredQuantization::read_compressed_tensors(const Json& config) {
  loader = Loader::compressed_tensors;
  coverage = Coverage::every_linear;
  for (const auto& [name, group] : members_or_none(config["config_groups"])) {
    if (group["weights"].is_null() && group.is_object()) {
      continue;  // it is of attention, or of activations alone
    }
    std::vector<std::string> targets = texts_under(group, {"targets"});
    std::vector<std::string> classes;
    std::ranges::copy_if(targets, std::back_inserter(classes), is_class_name);
    if (targets.empty()) {
      classes = {"Linear"};
    }
    std::erase_if(targets, is_class_name);
    groups_.push_back(
        {compressed_tensors_scheme(group, config), {targets, Syntax::exact}, classes});
  }
}

void DeclaredQuantization::read_modelopt(const Json& config) {
  loader = Loader::modelopt;
  coverage = Coverage::every_linear;
  const std::string algorithm = lower_case(config["quant_algo"].text_or(""));
  if (algorithm != "mixed_precision") {
    if (!algorithm.empty()) {
      groups_ = {{modelopt_scheme(config), {}, {"Linear", "Embedding"}}};
    }
    return;
  }
  std::map<std::string, size_t> group_by_settings;
  for (const auto& [name, layer] : members_or_none(config["quantized_layers"])) {
    const auto [known, is_new] = group_by_settings.emplace(layer.dump(), groups_.size());
    if (is_new) {
      groups_.push_back({modelopt_scheme(layer)});
    }
    group_by_layer_[canonical_name(name)] = known->second;
  }
}

void DeclaredQuantization::read_fp8(const Json& config, const ModelConfig& model) {
  loader = Loader::fp8;
  coverage = Coverage::projections;
  if (model.text["expert_dtype"] == Json("fp4") || config["store_dtype"] == Json("mxfp4")) {
    groups_.push_back({mxfp4_scheme(loader), {}, {"Experts"}});
  }
  groups_.push_back({fp8_scheme(config), {}, {"Linear", "Embedding"}});
}

void DeclaredQuantization::read_integers(const Json& config) {
  const bool awq = lower_case(config["quant_method"].text_or("")) == "awq" ||
                   contains(config["packing_format"].text_or(""), "awq");
  loader = awq ? Loader::awq : Loader::gptq;
  // Without a list, vLLM works one out from the tensors.
  coverage = left_out_of(config).empty() && members_or_none(config["dynamic"]).empty()
                 ? Coverage::those_that_are
                 : Coverage::projections;
  // GPTQModel's overrides, and AutoRound's. The first that matches holds, and exclusions go first.
  for (const auto& [key, layer] : members_or_none(config["dynamic"])) {
    const bool excludes = key.starts_with("-:");
    const std::string expression = key.substr(excludes || key.starts_with("+:") ? 2 : 0);
    groups_.insert(excludes ? groups_.begin() : groups_.end(),
                   {integer_scheme(loader, config, layer),
                    {{"re:" + expression}, Syntax::exact},
                    {},
                    excludes});
  }
  std::map<std::string, std::vector<std::string>> patterns_by_settings;
  for (const auto& [key, layer] : members_or_none(config["extra_config"])) {
    patterns_by_settings[layer.dump()].push_back(contains_any(key, {"*", "\\"}) ? "re:.*" + key
                                                                                : key);
  }
  for (const auto& [settings, patterns] : patterns_by_settings) {
    const Json layer = Json::parse(settings);
    groups_.push_back({integer_scheme(loader, config, layer),
                       {patterns, Syntax::globs},
                       {},
                       size_in(layer["bits"]) >= 16});
  }
  const auto listed = texts_under(config, {"modules_in_block_to_quantize"});
  groups_.push_back(
      {integer_scheme(loader, config, {}),
       {listed, Syntax::globs},
       listed.empty() ? std::vector<std::string>{"Linear"} : std::vector<std::string>()});
}

Promise DeclaredQuantization::promise(const ModuleSpellings& module,
                                      const ModulePlace& place) const {
  const auto by_class = [&](const std::vector<Group>& groups) -> const Scheme* {
    const auto found = std::ranges::find_if(groups, [&](const Group& group) {
      return std::ranges::any_of(group.classes,
                                 [&](const std::string& name) { return is_of_class(place, name); });
    });
    return found == groups.end() ? nullptr : &found->scheme;
  };
  if (excluded.matches(module)) {
    return {by_class(source_groups_), false, true};
  }
  for (const std::string& spelling : module.canonical) {
    if (const auto found = group_by_layer_.find(spelling); found != group_by_layer_.end()) {
      return {&groups_[found->second].scheme, true};
    }
  }
  // A name counts before a pattern, and a pattern before a class.
  for (const auto test :
       {&ModulePatterns::names, &ModulePatterns::matches, &ModulePatterns::may_match}) {
    for (const Group& group : groups_) {
      if (!group.targets.empty() && (group.targets.*test)(module)) {
        return group.excludes ? Promise{.is_excluded = true}
                              : Promise{&group.scheme, test == &ModulePatterns::names};
      }
    }
  }
  const Scheme* scheme = by_class(groups_);
  return scheme != nullptr || source_groups_.empty()
             ? Promise{scheme}
             : Promise{by_class(source_groups_), false, true};
}

bool DeclaredQuantization::has_only_e8m0_scales() const {
  return !groups_.empty() &&
         std::ranges::all_of(groups_, [](const Group& group) { return group.scheme.e8m0_scales; });
}

void DeclaredQuantization::drop_input_scales() {
  for (Group& group : groups_) {
    group.scheme.input_scale = false;
    group.scheme.activations.clear();
  }
}

QuantizationConfig::QuantizationConfig(const Checkpoint& checkpoint, const ModelConfig& model) {
  const Json config = inline_config_of(model);
  const Json own = checkpoint.modelopt_config["quantization"];
  const auto declare = [&](const char* file, const Json& from) {
    try {
      declarations.emplace_back(file, from, model);
    } catch (const DataError& error) {
      throw UsageError(
          fmt::format("cannot read {}/{}: {}; mend it", checkpoint.folder, file, error.what()));
    }
  };
  if (config.is_object()) {
    declare("config.json", config);
  }
  const Loader first = declarations.empty() ? Loader::unknown : declarations[0].loader;
  if (own.is_object() && first != Loader::compressed_tensors) {
    // What it leaves out keeps the format of the FP8 model that it was made from.
    const bool from_fp8 = config["weight_block_size"].is_array();
    if (first != Loader::modelopt) {
      declarations.clear();
    }
    declare("hf_quant_config.json",
            from_fp8 ? with_default(own, "weight_block_size", config["weight_block_size"]) : own);
  } else if (declarations.empty() && checkpoint.gptq_config.is_object()) {
    declare("quantize_config.json", checkpoint.gptq_config);
  }
  for (DeclaredQuantization& declaration : declarations) {
    if (declaration.loader == Loader::modelopt && has_only_weight_groups(config)) {
      declaration.drop_input_scales();
    }
    declares_ue8m0 = declares_ue8m0 || declaration.has_only_e8m0_scales();
  }
  declares_ue8m0 =
      declares_ue8m0 ||
      lower_case(config["scale_fmt"].text_or(model.text["scale_fmt"].text_or(""))) == "ue8m0";
  transforms_weights = !members_or_none(config["transform_config"]).empty();

  const Json cache = config["kv_cache_scheme"];
  if (own["kv_cache_quant_algo"].is_text() || (first == Loader::modelopt && !cache.is_null())) {
    kv_scales = KvScales::stored_or_cast;
  } else if (cache["type"] == Json("float") && cache["dynamic"] != Json(true)) {
    kv_scales = KvScales::stored;
  }
}

std::string QuantizationConfig::method() const {
  return declarations.empty() ? "not declared" : declarations[0].method;
}

}  // namespace quantgate
