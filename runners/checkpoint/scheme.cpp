#include "runners/checkpoint/scheme.hpp"

#include <fmt/core.h>

#include <map>

#include "core/text.hpp"
#include "runners/checkpoint/model_config.hpp"
#include "runners/checkpoint/module_name.hpp"

namespace quantgate {
namespace {

constexpr Tile per_tensor{0, 0};
constexpr Tile per_channel{1, 0};

std::optional<Tile> block_of(const Json& sizes) {
  const Json::Array both = sizes.items_or_none();
  return both.size() == 2 ? std::optional(Tile{size_in(both[0]), size_in(both[1])}) : std::nullopt;
}

std::optional<Tile> tile_of(const Json& weights) {
  const std::string strategy = weights["strategy"].text_or("");
  if (strategy == "tensor" || strategy == "channel") {
    return strategy == "channel" ? per_channel : per_tensor;
  }
  if (const size_t group = size_in(weights["group_size"]); group > 0) {
    return Tile{1, group};
  }
  return block_of(weights["block_structure"]);
}

std::string activations_of(const Json& input) {
  if (!input.is_object()) {
    return "";
  }
  const size_t group = size_in(input["group_size"]);
  if (input["type"] != Json("float")) {
    return fmt::format("int{}", size_in(input["num_bits"]));
  }
  if (size_in(input["num_bits"]) == 4) {
    return group == 32 ? "mxfp4" : "nvfp4";
  }
  if (group == 32) {
    return "mxfp8";
  }
  return group == 0 ? "fp8" : "fp8-block";
}

// By quant_algo, in lower case.
std::map<std::string, Scheme> modelopt_algorithms() {
  const Scheme nvfp4{.bits = 4, .tile = Tile{1, 16}, .global_scale = true};
  const Scheme mxfp4{.bits = 4, .tile = Tile{1, 32}, .e8m0_scales = true};
  const Scheme block_fp8{.bits = 8, .tile = Tile{128, 128}};
  const Scheme int4{.numbers = NumberKind::integers, .bits = 4, .tile = Tile{1, 128}};
  const Scheme int8{.numbers = NumberKind::integers, .bits = 8, .tile = per_channel};
  const auto dynamic = [](Scheme scheme, const char* activations) {
    scheme.activations = activations;
    return scheme;
  };
  const auto with_input = [&](Scheme scheme, const char* activations) {
    scheme.input_scale = true;
    return dynamic(scheme, activations);
  };
  return {{"fp8", with_input({.bits = 8, .tile = per_tensor}, "fp8")},
          {"fp8_per_channel_per_token", dynamic({.bits = 8, .tile = per_channel}, "fp8")},
          {"fp8_pb_wo", dynamic(block_fp8, "fp8-block")},
          {"fp8_pb", dynamic(block_fp8, "fp8-block")},
          {"fp8_block_scales", dynamic(block_fp8, "fp8-block")},
          {"mxfp8", dynamic({.bits = 8, .tile = Tile{1, 32}, .e8m0_scales = true}, "mxfp8")},
          {"nvfp4", with_input(nvfp4, "nvfp4")},
          {"nvfp4_awq", with_input(nvfp4, "nvfp4")},
          {"w4a8_nvfp4_fp8", with_input(nvfp4, "fp8")},
          {"w4a16_nvfp4", nvfp4},
          {"mxfp4", dynamic(mxfp4, "mxfp4")},
          {"w4a16_mxfp4", mxfp4},
          {"w4a8_mxfp4_fp8", dynamic(mxfp4, "fp8")},
          {"w4a16_awq", int4},
          {"w8a16", int8},
          {"w8a8_sq_per_channel", with_input(int8, "int8")}};
}

}  // namespace

TensorShape Tile::grid(size_t matrix_rows, size_t matrix_columns) const {
  const auto tiles_in = [](size_t size, size_t tile) {
    return tile == 0 ? 1 : (size + tile - 1) / tile;
  };
  return {tiles_in(matrix_rows, rows), tiles_in(matrix_columns, columns)};
}

Scheme modelopt_scheme(const Json& layer) {
  static const std::map<std::string, Scheme> algorithms = modelopt_algorithms();
  const std::string name = layer["quant_algo"].text_or("");
  const auto found = algorithms.find(lower_case(name));
  Scheme scheme = found == algorithms.end() ? Scheme{.is_known = false} : found->second;
  scheme.loader = Loader::modelopt;
  scheme.name = excerpt(name, 40);
  if (const size_t group = size_in(layer["group_size"]);
      group > 0 && scheme.tile && scheme.tile->rows == 1 && scheme.tile->columns > 0) {
    scheme.tile = Tile{1, group};
  }
  return scheme;
}

Scheme compressed_tensors_scheme(const Json& group, const Json& config) {
  const Json weights = group["weights"];
  const Json input = group["input_activations"];
  const std::string format = group["format"].text_or(config["format"].text_or(""));
  const bool floats = weights["type"].text_or("int") == "float";
  Scheme scheme{.loader = Loader::compressed_tensors,
                .numbers = floats ? NumberKind::floats : NumberKind::integers,
                .bits = size_in(weights["num_bits"]),
                .tile = tile_of(weights),
                .global_scale = weights["strategy"] == Json("tensor_group"),
                // Under "local" the block scales are dynamic, and the global one is stored.
                .input_scale = input.is_object() && input["dynamic"] != Json(true),
                .zero_points = weights["symmetric"] == Json(false),
                .group_index = weights["actorder"] == Json("group"),
                .compensates = weights["actorder"].is_text(),
                .may_be_dense = is_one_of(format, {"dense", "fakequant"}) ||
                                config["quantization_status"] == Json("frozen"),
                .activations = activations_of(input)};
  scheme.e8m0_scales = contains_any(weights["scale_dtype"].text_or(""), {"uint8", "e8m0"});
  scheme.name =
      scheme.bits == 0 ? "quantized" : fmt::format("{}{}", floats ? "FP" : "INT", scheme.bits);
  scheme.is_known = !contains_any(format, {"marlin", "sparse"}) &&
                    (!floats || scheme.bits == 0 || scheme.bits == 4 || scheme.bits == 8);
  return scheme;
}

Scheme fp8_scheme(const Json& config) {
  const std::optional<Tile> block = block_of(config["weight_block_size"]);
  const bool by_channel = config["quant_method"] == Json("fbgemm_fp8");
  return {.loader = Loader::fp8,
          .name = block ? "block FP8" : "FP8",
          .bits = 8,
          .tile = block.value_or(by_channel ? per_channel : per_tensor),
          .input_scale = config["activation_scheme"] == Json("static"),
          .activations = block ? "fp8-block" : "fp8"};
}

Scheme mxfp4_scheme(Loader loader) {
  return {.loader = loader, .name = "MXFP4", .bits = 4, .tile = Tile{1, 32}, .e8m0_scales = true};
}

Scheme integer_scheme(Loader loader, const Json& config, const Json& layer) {
  const auto setting = [&](std::initializer_list<const char*> keys) {
    for (const Json& source : {layer, config}) {
      for (const char* key : keys) {
        if (!source[key].is_null()) {
          return source[key];
        }
      }
    }
    return Json();
  };
  const bool awq = loader == Loader::awq;
  const std::string format = lower_case(
      (awq ? setting({"version"}) : setting({"checkpoint_format", "format"})).text_or(""));
  const Json group = setting({"group_size", "q_group_size"});
  return {.loader = loader,
          .name = awq ? "AWQ" : "GPTQ",
          .is_known = is_one_of(format, {"", "gemm", "gptq", "gptq_v2"}),
          .numbers = NumberKind::integers,
          .bits = size_in(setting({"bits", "w_bit"})),
          .tile = group.is_null() ? std::nullopt : std::optional(Tile{1, size_in(group)}),
          .zero_points = setting({"zero_point"}) != Json(false),
          .zero_points_less_one = !awq && format != "gptq_v2",
          .group_index = !awq && setting({"desc_act"}) == Json(true),
          .compensates = !awq};
}

}  // namespace quantgate
