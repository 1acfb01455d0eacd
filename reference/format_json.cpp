#include "reference/format_json.hpp"

#include <fmt/format.h>

#include <array>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

constexpr std::array elements = {"e2m1", "int8", "int4", "e4m3", "e5m2", "fp16", "bf16"};
constexpr std::array scale_rules = {"nearest-e4m3", "nearest-fp16", "floor-e8m0", "ceil-e8m0",
                                    "eased-e8m0",   "fp32",         "none"};
constexpr std::array ties = {"to-even", "toward-zero", "away-from-zero", "upward"};

}  // namespace

size_t index_of_name(std::span<const char* const> names, const Json& object, std::string_view key) {
  const auto found = std::find(names.begin(), names.end(), object.at(key).text_or(""));
  if (found == names.end()) {
    throw DataError(fmt::format("{} cannot be {}, only {}", key, excerpt(object[key].dump(), 40),
                                fmt::join(names, ", ")));
  }
  return found - names.begin();
}

Json format_to_json(const BlockFormat& format) {
  return Json::Object{{"group_size", format.group_size},
                      {"element", name_in(elements, format.element)},
                      {"scale_rule", name_in(scale_rules, format.scale_rule)},
                      {"element_ties", name_in(ties, format.element_ties)},
                      {"scale_ties", name_in(ties, format.scale_ties)},
                      {"elements_use_unrounded_scale", format.elements_use_unrounded_scale},
                      {"scale_instead_of_zero", static_cast<double>(format.scale_instead_of_zero)},
                      {"four_over_six", format.four_over_six},
                      {"smallest_scale", static_cast<double>(format.smallest_scale)},
                      {"divides_in_bf16", format.divides_in_bf16}};
}

BlockFormat format_from_json(const Json& json) {
  const int64_t group_size = json.at("group_size").integer();
  const auto rule = enum_at<ScaleRule>(scale_rules, json, "scale_rule");
  const bool dynamic_fp8 = rule == ScaleRule::exact_fp32 && (group_size == 0 || group_size == 128);
  if (group_size != 16 && group_size != 32 && group_size != 64 && !dynamic_fp8) {
    throw DataError("a format's groups must hold 16, 32 or 64 values, or 0 or 128 for FP32 scales");
  }
  return {"",
          static_cast<size_t>(group_size),
          enum_at<Element>(elements, json, "element"),
          rule,
          enum_at<Ties>(ties, json, "element_ties"),
          enum_at<Ties>(ties, json, "scale_ties"),
          json.at("elements_use_unrounded_scale").boolean(),
          static_cast<float>(json.at("scale_instead_of_zero").number()),
          json.at("four_over_six").boolean(),
          static_cast<float>(json["smallest_scale"].if_number().value_or(0)),
          json["divides_in_bf16"] == Json(true)};
}

}  // namespace quantgate
