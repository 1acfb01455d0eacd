#include "suites/drift/kv_format.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/random.hpp"
#include "core/text.hpp"
#include "reference/block_format.hpp"
#include "reference/squared_error.hpp"

namespace quantgate::drift {
namespace {

double error_of(const BlockFormat& format) {
  Random random(1, "cache values");
  std::vector<float> values(1 << 14);
  std::ranges::generate(values, [&] { return static_cast<float>(random.normal()); });
  return rel_l2(dequantize(quantize(format, values)), values);
}

std::optional<double> error_of(const std::string& name) {
  static const std::map<std::string, double> errors = [] {
    std::map<std::string, double> all = {{"f32", 0}, {"float32", 0}};
    for (const BlockFormat& format : {plain_f16, plain_bf16, plain_fp8, plain_fp8_e5m2, mxfp8,
                                      nvfp4, mxfp4, ggml_q8_0, ggml_q4_0}) {
      all[std::string(format.name)] = error_of(format);
    }
    return all;
  }();
  for (const auto& [known, error] : errors) {
    if (agrees(known, name)) {
      return error;
    }
  }
  // vLLM and SGLang then take the model's own type.
  return name == "auto" ? std::optional(errors.at("bf16")) : std::nullopt;
}

bool is_wide(const std::string& name) {
  const std::optional<double> error = error_of(name);
  const std::string plain = lower_case(name);
  return error ? *error <= error_of("fp8_e5m2")
               : plain.starts_with("fp8") || plain.starts_with("int8");
}

}  // namespace

KvFormat::KvFormat(const Settings& settings)
    : name(value_of(settings, "kv_dtype")),
      error(error_of(name.value_or("auto"))),
      has_eight_bits(std::ranges::all_of(split(name.value_or("auto"), '/'), is_wide)) {}

bool KvFormat::is(const KvFormat& other) const {
  return name && other.name && agrees(*name, *other.name);
}

double KvFormat::budget() const {
  return eight_bit_budget * std::max(1.0, std::pow(error.value_or(0) / *error_of("fp8"), 2));
}

}  // namespace quantgate::drift
