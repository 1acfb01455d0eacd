#include "runners/kernels/adapter/conventions.hpp"

#include <fmt/core.h>

#include <array>

#include "core/text.hpp"
#include "reference/format_json.hpp"

namespace quantgate {
namespace {

constexpr std::array packings = {"planes", "ggml-blocks"};
constexpr std::array nibbles = {"even-low", "even-high", "halves"};
constexpr std::array scopes = {"none",    "tensor",        "head",       "projection",
                               "channel", "block-128x128", "block-1x128"};
constexpr std::array senses = {"multiplies", "divides"};
constexpr std::array orders = {"NHD", "HND"};
constexpr std::array tilings = {"row-major", "128x4", "8x4"};

Encoding usual_encoding(std::string_view name) {
  std::vector<std::string> names;
  for (const BlockFormat& block : {nvfp4, mxfp4, mxfp8, plain_fp8, plain_fp8_e5m2, fp8_block,
                                   ggml_q8_0, ggml_q4_0, plain_f16, plain_bf16}) {
    if (block.name == name) {
      const bool scaled = name == nvfp4.name || name.starts_with(plain_fp8.name);
      const GlobalScope scope =
          name == fp8_block.name ? GlobalScope::block_128x128 : GlobalScope::tensor;
      return {.block = block, .global_scope = scaled ? scope : GlobalScope::none};
    }
    names.emplace_back(block.name);
  }
  throw DataError(
      fmt::format("there is no format '{}', only {}", excerpt(name, 40), join(names, ", ")));
}

Json::Object members_of(const Encoding& encoding) {
  Json::Object members = format_to_json(encoding.block).members();
  members.insert({{"packing", name_in(packings, encoding.packing)},
                  {"nibbles", name_in(nibbles, encoding.nibbles)},
                  {"global_scope", name_in(scopes, encoding.global_scope)},
                  {"global_sense", name_in(senses, encoding.global_sense)}});
  return members;
}

Encoding encoding_from_json(const BlockFormat& usual, const Json& json) {
  Encoding encoding{format_from_json(json), enum_at<Packing>(packings, json, "packing"),
                    enum_at<Nibbles>(nibbles, json, "nibbles"),
                    enum_at<GlobalScope>(scopes, json, "global_scope"),
                    enum_at<GlobalSense>(senses, json, "global_sense")};
  BlockFormat& block = encoding.block;
  block.name = usual.name;
  const bool same_scales = block.scale_rule == usual.scale_rule ||
                           (is_e8m0(block.scale_rule) && is_e8m0(usual.scale_rule));
  if (block.element != usual.element || block.group_size != usual.group_size || !same_scales) {
    throw DataError(fmt::format("that element, group_size or scale_rule is not {}'s", usual.name));
  }
  return encoding;
}

}  // namespace

Json overlay(Json::Object usual, const Json& given) {
  for (const auto& [key, value] : given.is_null() ? Json::Object() : given.members()) {
    if (!usual.contains(key)) {
      std::vector<std::string> keys;
      for (const auto& member : usual) {
        keys.push_back(member.first);
      }
      throw DataError(
          fmt::format("there is no \"{}\" here, only {}", excerpt(key, 40), join(keys, ", ")));
    }
    usual[key] = value;
  }
  return usual;
}

Json to_json(const CacheFormat& format) {
  Json::Object members = members_of(format.encoding);
  members.insert(
      {{"order", name_in(orders, format.order)}, {"v_scales_swizzled", format.v_scales_swizzled}});
  return members;
}

Json to_json(const WeightFormat& format) {
  Json::Object members = members_of(format.encoding);
  members["tiling"] = name_in(tilings, format.tiling);
  return members;
}

Json to_json(const ActivationFormat& format) {
  if (!format.block) {
    return {};
  }
  Json::Object members = format_to_json(*format.block).members();
  members["format"] = format.block->name;
  return members;
}

CacheFormat cache_format_from_json(std::string_view name, const Json& json) {
  const Encoding usual = usual_encoding(name);
  const Json all = overlay(to_json(CacheFormat{usual}).members(), json);
  const CacheFormat format{encoding_from_json(usual.block, all),
                           enum_at<RowOrder>(orders, all, "order"),
                           all.at("v_scales_swizzled").boolean()};
  if (format.encoding.global_scope > GlobalScope::head) {
    throw DataError("a cache's global_scope is none, tensor or head");
  }
  return format;
}

WeightFormat weight_format_from_json(std::string_view name, const Json& json) {
  const Encoding usual = usual_encoding(name);
  const Json all = overlay(to_json(WeightFormat{usual}).members(), json);
  const WeightFormat format{encoding_from_json(usual.block, all),
                            enum_at<ScaleTiling>(tilings, all, "tiling")};
  if (format.encoding.global_scope == GlobalScope::head) {
    throw DataError("weights' global_scope cannot be head");
  }
  if (format.encoding.packing == Packing::ggml_blocks && format.tiling != ScaleTiling::row_major) {
    throw DataError("ggml's blocks have no scale tiles");
  }
  return format;
}

ActivationFormat activation_format_from_json(const Json& json) {
  if (json.is_null()) {
    return {};
  }
  const BlockFormat usual = usual_encoding(json.at("format").text()).block;
  BlockFormat block = format_from_json(overlay(to_json(ActivationFormat{usual}).members(), json));
  block.name = usual.name;
  return {block};
}

}  // namespace quantgate
