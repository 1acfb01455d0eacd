#include "suites/drift/kv_format.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/dtypes.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "reference/formats.hpp"
#include "reference/squared_error.hpp"
#include "runners/endpoint/dialect.hpp"

namespace quantgate::drift {
namespace {

double error_of(const BlockFormat& format) {
  Random random(1, "cache values");
  std::vector<float> values(1 << 14);
  std::ranges::generate(values, [&] { return static_cast<float>(random.normal()); });
  return rel_l2(dequantize(quantize(format, values)), values);
}

std::optional<double> error_of(std::string_view reference_format) {
  static const std::map<std::string_view, double> errors = [] {
    std::map<std::string_view, double> all = {{"f32", 0}};
    for (const Format& format : all_formats()) {
      all[format.block.name] = error_of(format.block);
    }
    return all;
  }();
  const auto found = errors.find(reference_format);
  return found == errors.end() ? std::nullopt : std::optional(found->second);
}

// Of a type, or of K's and V's.
int bits_in(const std::string& name) {
  int least = INT32_MAX;
  for (const std::string& part : split(name, '/')) {
    const Dtype* dtype = find_dtype(part);
    least = std::min(least, dtype != nullptr ? dtype->bits : 0);
  }
  return least;
}

std::optional<std::string> part_of(const Settings& settings, const std::string& name) {
  const std::optional<std::string> value = value_of(settings, name);
  return value == "none" || value == "auto" ? std::nullopt : value;
}

}  // namespace

KvFormat::KvFormat(const Settings& settings) : name(part_of(settings, "kv_dtype")) {
  if (!name) {
    return;
  }
  bits = bits_in(*name);
  const Dtype* dtype = find_dtype(*name);
  error = dtype != nullptr ? error_of(dtype->rounds_as) : std::nullopt;

  std::vector<std::string> others;
  const std::optional<std::string> sliding = part_of(settings, "sliding_window_kv_dtype");
  if (dtype != nullptr && dtype->differs_by_layer) {
    others.emplace_back("its sliding-window layers in 8 bits");
  } else if (sliding && !agrees(*sliding, *name)) {
    others.push_back("its sliding-window layers in " + *sliding);
    error = bits_in(*sliding) < bits ? std::nullopt : error;
    bits = std::min(bits, bits_in(*sliding));
  }
  // Skipped layers keep the model's type.
  if (const auto skipped = part_of(settings, "kv_skip_layers"); skipped && bits < 16) {
    others.push_back(fmt::format("layers {} unquantized", *skipped));
  }
  other_layers = join(others, " and ");
  if (const auto state = part_of(settings, "mamba_state_dtype"); state && bits_in(*state) < 16) {
    narrow_state = *state;
    bits = std::min(bits, bits_in(*state));
  }
}

bool KvFormat::is(const KvFormat& other) const {
  return name && other.name && agrees(*name, *other.name) && other_layers == other.other_layers &&
         narrow_state == other.narrow_state;
}

std::string KvFormat::shown() const {
  return name.value_or("a cache of unknown format") +
         (other_layers.empty() ? "" : " with " + other_layers) +
         (narrow_state.empty() ? "" : " with its Mamba state in " + narrow_state);
}

double KvFormat::budget() const {
  return eight_bit_budget * std::max(1.0, std::pow(error.value_or(0) / *error_of("fp8"), 2));
}

bool prefill_reads_cache(const Settings& settings) {
  const Dialect* dialect = find_dialect(value_of(settings, "engine").value_or(""));
  const std::string backend = value_of(settings, "attention_backend").value_or("unknown");
  return dialect != nullptr &&
         std::ranges::any_of(dialect->prefills_from_cache,
                             [&](const std::string& known) { return agrees(known, backend); });
}

}  // namespace quantgate::drift
