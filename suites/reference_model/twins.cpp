#include "suites/reference_model/twins.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/dtypes.hpp"
#include "core/text.hpp"
#include "runners/checkpoint/module_name.hpp"
#include "runners/reference_model/twin_formats.hpp"

namespace quantgate::reference_model {
namespace {

using Name = std::optional<std::string>;

// The twin's name for it: empty for FP32, and none if it cannot round so.
Name format_of(const std::string& spelling) {
  const Dtype* dtype = find_dtype(spelling);
  const std::string name(dtype != nullptr ? dtype->rounds_as : spelling);
  if (name == "f32") {
    return "";
  }
  return twin_formats().contains(name) ? Name(name) : std::nullopt;
}

size_t bits_in(const std::string& format) {
  return format.empty() ? 32 : bits_of(twin_formats().at(format).element);
}

bool is_plain(const std::string& value) {
  return value.empty() || value == "none" || value == "auto";
}

std::string compute_type(const Settings& settings, const CheckpointFormats& checkpoint) {
  const Dtype* dtype = find_dtype(value_of(settings, "model_dtype").value_or(checkpoint.dtype));
  if (checkpoint.is_gguf) {
    return "f32";
  }
  return dtype != nullptr && dtype->bits >= 16 ? std::string(dtype->name) : "bf16";
}

// On a GPU, the kernels that read an FP8 or NVFP4 cache commonly take Q in FP8 too.
std::string query_format(const Settings& settings, const std::string& k) {
  if (const Name declared = format_of(value_of(settings, "query_dtype").value_or("unknown"))) {
    return *declared;
  }
  if (k.starts_with('q')) {
    return "q8_0";
  }
  const bool is_on_a_cpu = value_of(settings, "engine") == "llama.cpp" ||
                           agrees("CPU*", value_of(settings, "attention_backend").value_or(""));
  return bits_in(k) <= 8 && !is_on_a_cpu ? "fp8" : "";
}

// None if it cannot be emulated.
std::optional<Twin> with_cache(Twin twin, const std::string& spelling, const Settings& settings) {
  const std::vector<std::string> parts = split(spelling, '/');
  const Name k = format_of(parts.front());
  const Name v = format_of(parts.back());
  const Dtype* dtype = find_dtype(parts.front());
  const std::string own = value_of(settings, "sliding_window_kv_dtype").value_or("");
  const bool by_layer = dtype != nullptr && dtype->differs_by_layer;
  const Name sliding = is_plain(own) ? Name(by_layer ? "fp8" : "") : format_of(own);
  if (!k || !v || !sliding) {
    return std::nullopt;
  }
  const std::string skipped = value_of(settings, "kv_skip_layers").value_or("");
  twin.rounding.insert(
      {{"k", *k},
       {"v", *v},
       {"sliding", *sliding},
       {"skipped_layers", is_plain(skipped) ? std::vector<std::string>() : split(skipped, ',')},
       {"query", query_format(settings, *k)},
       {"uses_kv_scales", dtype != nullptr && dtype->takes_checkpoint_scales}});
  twin.name = spelling + " cache";
  twin.cache = bits_in(*v) < 16 ? *v : "";
  twin.is_coarse = bits_in(*k) < 8;
  twin.has_global_scales = dtype != nullptr && dtype->takes_checkpoint_scales;
  return twin;
}

// `declared` is what the layers of the checkpoint's coarsest activations really take. Empty: those.
Twin with_activations(Twin twin, const Name& declared, const CheckpointFormats& checkpoint) {
  size_t coarsest = 32;
  for (const std::string& own : checkpoint.activations) {
    coarsest = std::min(coarsest, twin_formats().contains(own) ? bits_in(own) : 32);
  }
  const bool is_wide = declared && bits_in(*declared) >= 16;
  const bool is_everywhere = declared && !is_wide && (checkpoint.is_gguf || coarsest == 32);
  Json::Object by_format;
  std::set<std::string> used;
  for (const std::string& own : checkpoint.activations) {
    const bool is_replaced = declared && !is_everywhere && twin_formats().contains(own) &&
                             bits_in(own) == coarsest && bits_in(*declared) != coarsest;
    const std::string format = is_replaced ? *declared : own;
    if (twin_formats().contains(format) && bits_in(format) < 16) {
      by_format[own] = format;
      used.insert(format);
    }
  }
  if (is_everywhere) {
    used = {*declared};
  }
  twin.rounding.insert(
      {{"activations", by_format}, {"projections", is_everywhere ? *declared : ""}});
  twin.name +=
      fmt::format(", {} activations", used.empty() ? twin.rounding.at("dtype").text()
                                                   : join({used.begin(), used.end()}, " and "));
  twin.has_four_bit_activations =
      std::ranges::any_of(used, [](const std::string& one) { return bits_in(one) == 4; });
  twin.is_coarse = twin.is_coarse || twin.has_four_bit_activations;
  twin.has_global_scales = twin.has_global_scales || used.contains("nvfp4") || used.contains("fp8");
  return twin;
}

// Whether 4-bit weights meet 4-bit activations is up to the kernel, which the log may name.
std::optional<bool> rounds_to_four_bits(const Settings& settings) {
  std::set<bool> told;
  for (const char* setting : {"nvfp4_kernel", "moe_backend"}) {
    const std::string kernel = lower_case(value_of(settings, setting).value_or(""));
    if (contains_any(kernel, {"marlin", "cutlass", "flashinfer", "trtllm", "emulation"})) {
      told.insert(!contains(kernel, "marlin"));
    }
  }
  return told.size() == 1 ? std::optional(*told.begin()) : std::nullopt;
}

// The known one, or else some guesses, with the reason added to `unknown`.
std::vector<Twin> possible_caches(const Twin& plain, const Settings& settings, bool is_gguf,
                                  std::vector<std::string>& unknown) {
  const Name kv_dtype = value_of(settings, "kv_dtype");
  if (const auto known = kv_dtype ? with_cache(plain, *kv_dtype, settings) : std::nullopt) {
    return {*known};
  }
  unknown.push_back(kv_dtype ? fmt::format("the twin cannot round as {} does", *kv_dtype)
                             : "nothing tells the cache's format");
  std::vector<Twin> caches;
  for (const char* guess :
       is_gguf ? std::array{"f16", "q8_0", "q4_0"} : std::array{"bf16", "fp8", "nvfp4"}) {
    caches.push_back(with_cache(plain, guess, {}).value_or(plain));
    caches.back().declaration = kv_dtype ? "" : fmt::format(" --declare kv_dtype={}", guess);
  }
  return caches;
}

}  // namespace

size_t Twins::most_rounds() const {
  if (!unknown.empty()) {
    return 1;  // no sample makes it a pass
  }
  return candidates.front().has_four_bit_activations ? 5 : 3;
}

Twins twins_of(const Settings& settings, const CheckpointFormats& checkpoint) {
  const std::string dtype = compute_type(settings, checkpoint);
  const Twin plain{.rounding = {{"dtype", dtype},
                                {"rotates", checkpoint.is_gguf},
                                {"interleaves", checkpoint.interleaves}}};
  std::vector<std::string> unknown;
  const std::vector<Twin> caches = possible_caches(plain, settings, checkpoint.is_gguf, unknown);

  const Name said = value_of(settings, "activation_dtype");
  std::vector<Name> activations = {said ? format_of(*said) : std::nullopt};
  const auto four_bit = std::ranges::find_if(
      checkpoint.activations, [](const std::string& own) { return own.ends_with("fp4"); });
  if (said && !activations.front()) {
    unknown.push_back(fmt::format("the twin cannot round activations to {}", *said));
  } else if (!said && four_bit != checkpoint.activations.end()) {
    if (const std::optional<bool> rounds = rounds_to_four_bits(settings)) {
      activations = {*rounds ? *four_bit : "bf16"};
    } else {
      unknown.emplace_back("nothing tells whether its kernels round activations to 4 bits");
      activations = {"bf16", *four_bit};
    }
  }
  if (const Dtype* state = find_dtype(value_of(settings, "mamba_state_dtype").value_or(""));
      state != nullptr && state->bits < 16) {
    unknown.push_back(fmt::format("the twin keeps no recurrent state in {}", state->name));
  }

  Twins twins{.unknown = join(unknown, ", and ")};
  for (const Twin& cache : caches) {
    for (const Name& one : activations) {
      twins.candidates.push_back(with_activations(cache, one, checkpoint));
      if (activations.size() > 1) {
        twins.candidates.back().declaration += " --declare activation_dtype=" + one.value_or("");
      }
    }
  }
  return twins;
}

Json to_json(const Twin& twin) {
  return Json::Object{{"name", twin.name},
                      {"declaration", twin.declaration},
                      {"rounding", twin.rounding},
                      {"cache", twin.cache},
                      {"has_four_bit_activations", twin.has_four_bit_activations},
                      {"is_coarse", twin.is_coarse},
                      {"has_global_scales", twin.has_global_scales}};
}

Twin twin_from_json(const Json& json) {
  return {json.at("name").text(),
          json.at("declaration").text(),
          json.at("rounding").members(),
          json.at("cache").text(),
          json.at("has_four_bit_activations").boolean(),
          json.at("is_coarse").boolean(),
          json.at("has_global_scales").boolean()};
}

}  // namespace quantgate::reference_model
