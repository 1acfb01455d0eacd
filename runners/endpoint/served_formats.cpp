#include "runners/endpoint/served_formats.hpp"

#include "core/dtypes.hpp"

namespace quantgate {
namespace {

std::optional<Setting> take(Settings& settings, const std::string& name) {
  const auto node = settings.extract(name);
  return node && node.mapped().known() ? std::optional(node.mapped()) : std::nullopt;
}

Setting model_dtype(const Settings& settings) {
  return value_of(settings, "model_dtype") ? settings.at("model_dtype") : Setting::unknown();
}

// A pool's type is only that of its elements, so the flag may say more.
Setting flag_in_pool(const Setting& flag, const Setting& pool) {
  const Dtype* asked = find_dtype(flag.value);
  const Dtype* held = find_dtype(pool.value);
  if (asked == nullptr || held == nullptr) {
    return flag;
  }
  if (asked->bits != held->bits && !asked->differs_by_layer) {
    return Setting::unknown();
  }
  // ROCm serves E4M3 when it is asked for E5M2.
  return asked->name == "fp8_e5m2" && held != asked ? pool : flag;
}

void resolve_kv_dtype(Settings& settings) {
  const std::optional<Setting> pool = take(settings, "kv_pool_dtype");
  const bool follows_the_model = take(settings, "kv_auto_is").has_value();
  if (!value_of(settings, "kv_dtype")) {
    return;
  }
  Setting& kv = settings.at("kv_dtype");
  const Setting flag = kv;
  if (flag.value != "auto") {
    kv = pool ? flag_in_pool(flag, *pool) : flag;
  } else if (pool) {
    kv = find_dtype(pool->value) != nullptr ? *pool : Setting::unknown();
  } else {
    kv = follows_the_model ? model_dtype(settings) : Setting::unknown();
  }
  if (kv.value != flag.value) {
    settings.try_emplace("kv_dtype_asked", flag);
  }
}

}  // namespace

void resolve_formats(Settings& settings) {
  if (value_of(settings, "model_dtype") == "auto") {
    settings["model_dtype"] = Setting::unknown();
  }
  resolve_kv_dtype(settings);
  if (value_of(settings, "mamba_state_dtype") == "auto") {
    settings["mamba_state_dtype"] = model_dtype(settings);
  }
  // vLLM reports such a recipe by its parts.
  const std::optional<std::string> kv = value_of(settings, "kv_dtype");
  const std::optional<std::string> sliding = value_of(settings, "sliding_window_kv_dtype");
  if (kv && sliding && find_dtype(*kv + "_swa_" + *sliding) != nullptr) {
    settings["kv_dtype"].value += "_swa_" + *sliding;
  }
}

}  // namespace quantgate
