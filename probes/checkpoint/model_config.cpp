#include "probes/checkpoint/model_config.hpp"

namespace quantgate {
namespace {

Json::Object members_or_none(const Json& json) {
  return json.is_object() ? json.members() : Json::Object();
}

// 0 unless it is a size that a model could have.
size_t size_of(const Json& json) {
  const int64_t value = json.if_integer().value_or(0);
  return value > 0 && value < INT32_MAX ? value : 0;
}

std::optional<Tile> block_of(const Json& sizes) {
  const Json::Array both = sizes.items_or_none();
  return both.size() == 2 ? std::optional(Tile{size_of(both[0]), size_of(both[1])}) : std::nullopt;
}

// Of one of config_groups. ModelOpt leaves the strategy out.
std::optional<Tile> tile_of(const Json& weights) {
  const std::string strategy = weights["strategy"].text_or("");
  if (const size_t group = size_of(weights["group_size"]); group > 0) {
    return Tile{1, group};
  }
  if (strategy == "tensor" || strategy == "channel") {
    return Tile{strategy == "channel" ? 1U : 0U, 0};
  }
  return block_of(weights["block_structure"]);
}

Json quantization_of(const Json& config) {
  for (const Json& found :
       {config["quantization_config"], config["text_config"]["quantization_config"],
        config["compression_config"]}) {
    if (found.is_object()) {
      return found;
    }
  }
  return {};
}

}  // namespace

TensorShape Tile::grid(size_t matrix_rows, size_t matrix_columns) const {
  const auto tiles_in = [](size_t size, size_t tile) {
    return tile == 0 ? 1 : (size + tile - 1) / tile;
  };
  return {tiles_in(matrix_rows, rows), tiles_in(matrix_columns, columns)};
}

ModelConfig::ModelConfig(const Checkpoint& checkpoint)
    : text(checkpoint.config["text_config"].is_object() ? checkpoint.config["text_config"]
                                                        : checkpoint.config) {
  const Json quantization = quantization_of(checkpoint.config);
  const Json modelopt = checkpoint.modelopt_config["quantization"];
  const std::string algorithm =
      modelopt["quant_algo"].text_or(quantization["quant_algo"].text_or(""));
  const std::string format = quantization["format"].text_or(algorithm);
  method = quantization["quant_method"].text_or(modelopt.is_null() ? "not declared" : "modelopt") +
           (format.empty() ? "" : ", " + format);

  declares_quantization =
      !algorithm.empty() || !members_or_none(quantization["config_groups"]).empty() ||
      // Either library may describe a quantized cache alone, or sparsity.
      (quantization["quant_method"].is_text() && !method.starts_with("compressed-tensors") &&
       !method.starts_with("modelopt"));

  const Json::Object groups = members_or_none(quantization["config_groups"]);
  bool all_known = true;
  bool all_e8m0 = !groups.empty();
  for (const auto& [name, group] : groups) {
    const Json weights = group["weights"];
    const std::optional<Tile> tile = tile_of(weights);
    const std::string scale_type = weights["scale_dtype"].text_or("");
    all_known = all_known && tile;
    all_e8m0 =
        all_e8m0 && (scale_type.ends_with("uint8") || scale_type.find("e8m0") != std::string::npos);
    has_6_bit_weights = has_6_bit_weights || weights["num_bits"] == Json(6);
    tiles.push_back(tile.value_or(Tile{}));
  }
  if (const auto block = block_of(quantization["weight_block_size"])) {
    tiles.push_back(*block);
  }
  if (const size_t group = size_of(modelopt["group_size"]);
      group > 0 && algorithm != "MIXED_PRECISION") {
    tiles.push_back({1, group});
  }
  if (!all_known) {
    tiles.clear();
  }
  const std::string scale_format = quantization["scale_fmt"].text_or(text["scale_fmt"].text_or(""));
  declares_ue8m0 = all_e8m0 || scale_format == "ue8m0" || scale_format == "UE8M0" ||
                   algorithm.starts_with("MXFP");
  transforms_weights = !members_or_none(quantization["transform_config"]).empty();
}

std::optional<size_t> ModelConfig::size(std::string_view key) const {
  const size_t found = size_of(text[key]);
  return found == 0 ? std::nullopt : std::optional(found);
}

}  // namespace quantgate
