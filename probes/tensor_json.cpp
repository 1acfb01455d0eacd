#include "probes/tensor_json.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

static_assert(std::endian::native == std::endian::little);

// In the order of the enumerations.
constexpr std::array elements = {"e2m1", "int8", "int4", "e4m3", "e5m2", "fp16", "bf16"};
constexpr std::array scale_rules = {"nearest-e4m3", "nearest-fp16", "floor-e8m0", "ceil-e8m0",
                                    "eased-e8m0",   "fp32",         "none"};
constexpr std::array ties = {"to-even", "toward-zero", "away-from-zero", "upward"};

template <class Enum, class Names>
Enum named(const Names& names, const Json& json) {
  const auto* found = std::find(names.begin(), names.end(), json.text());
  if (found == names.end()) {
    throw DataError("a format cannot have \"" + excerpt(json.text(), 40) + "\"");
  }
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

Json floats_to_json(std::span<const float> values) {
  return to_hex({reinterpret_cast<const uint8_t*>(values.data()), values.size_bytes()});
}

std::vector<float> floats_from_json(const Json& json) {
  const std::vector<uint8_t> bytes = from_hex(json.text());
  if (bytes.empty() || bytes.size() % sizeof(float) != 0) {
    throw DataError("a tensor's bytes are not whole floats");
  }
  std::vector<float> values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

Json format_to_json(const BlockFormat& format) {
  return Json::Object{{"group_size", format.group_size},
                      {"element", elements.at(static_cast<size_t>(format.element))},
                      {"scale_rule", scale_rules.at(static_cast<size_t>(format.scale_rule))},
                      {"element_ties", ties.at(static_cast<size_t>(format.element_ties))},
                      {"scale_ties", ties.at(static_cast<size_t>(format.scale_ties))},
                      {"elements_use_unrounded_scale", format.elements_use_unrounded_scale},
                      {"scale_instead_of_zero", static_cast<double>(format.scale_instead_of_zero)},
                      {"four_over_six", format.four_over_six}};
}

BlockFormat format_from_json(const Json& json) {
  const int64_t group_size = json.at("group_size").integer();
  if (group_size != 16 && group_size != 32 && group_size != 64) {
    throw DataError("a format's groups must hold 16, 32 or 64 values");
  }
  return {"",
          static_cast<size_t>(group_size),
          named<Element>(elements, json.at("element")),
          named<ScaleRule>(scale_rules, json.at("scale_rule")),
          named<Ties>(ties, json.at("element_ties")),
          named<Ties>(ties, json.at("scale_ties")),
          json.at("elements_use_unrounded_scale").boolean(),
          static_cast<float>(json.at("scale_instead_of_zero").number()),
          json.at("four_over_six").boolean()};
}

}  // namespace quantgate
