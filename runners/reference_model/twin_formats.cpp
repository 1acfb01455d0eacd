#include "runners/reference_model/twin_formats.hpp"

#include "reference/formats.hpp"

namespace quantgate {

const std::map<std::string, BlockFormat>& twin_formats() {
  static const std::map<std::string, BlockFormat> formats = [] {
    std::map<std::string, BlockFormat> all = {
        {"fp8-token", {"fp8-token", 0, Element::fp8_e4m3, ScaleRule::exact_fp32}},
        {"fp8-block", {"fp8-block", 128, Element::fp8_e4m3, ScaleRule::exact_fp32}},
        {"int8", {"int8", 0, Element::int8, ScaleRule::exact_fp32}}};
    for (const Format& format : all_formats()) {
      all.emplace(format.block.name, format.block);
    }
    return all;
  }();
  return formats;
}

}  // namespace quantgate
