#include "runners/endpoint/configuration.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "runners/endpoint/dialect.hpp"
#include "runners/endpoint/served_formats.hpp"

namespace quantgate {
namespace {

void respell(Settings& settings) {
  for (auto& [name, setting] : settings) {
    std::string& value = setting.value;
    const bool is_switch =
        name == "prefix_caching" || name == "speculation" || name == "graph_mode";
    if (is_switch && agrees("off", value)) {
      value = "off";
    } else if (is_switch && lower_case(value) == "true") {
      value = "on";
    }
    // K's type and V's, where they are the same.
    if (const size_t slash = value.find('/'); name == "kv_dtype" && slash < value.size() &&
                                              value.substr(0, slash) == value.substr(slash + 1)) {
      value.resize(slash);
    }
    if (name == "weight_format" && agrees("none", value)) {
      value = "none";
    } else if (name == "kv_capacity_tokens") {
      value = replace_all(value, ",", "");
      setting.varies_by_boot = true;  // with the memory that was free
    } else if (name.ends_with("_dtype")) {
      value = replace_all(value, "torch.", "");
    }
    value = name == "boot_warnings" ? value : excerpt(value, name == "model_path" ? 4096 : 200);
  }
}

bool is_vague(const std::string& value) {
  return value == "auto" || value == "on";
}

bool contradicts(const std::string& name, const std::string& live, const std::string& logged) {
  if (name == "speculation" || name == "prefix_caching") {
    return (live == "off") != (logged == "off");
  }
  // Others, such as the context, may be adjusted after they are logged.
  return (name == "version" || name == "kv_dtype") && !is_vague(live) && !is_vague(logged) &&
         !agrees(live, logged);
}

}  // namespace

Settings reconcile(Settings from_routes, const Settings& from_log) {
  Settings logged = from_log;
  respell(from_routes);
  respell(logged);
  for (const auto& [name, setting] : logged) {
    Setting& live = from_routes.try_emplace(name, setting).first->second;
    if (contradicts(name, live.value, setting.value)) {
      throw ForeignLog(fmt::format(
          "--server-log says that {} is {}, but {} says {}; give the log of the server that is "
          "running now",
          name, setting.value, live.source, live.value));
    }
    // A hybrid model's pages are enlarged in the workers, after the metric's label is set.
    if ((is_vague(live.value) && setting.value != "auto") || name == "block_size") {
      live = setting;
    }
  }
  if (value_of(from_routes, "speculation") == "off") {
    for (const char* name : {"draft_model", "draft_revision", "draft_tokens"}) {
      from_routes[name] = {"none", from_routes.at("speculation").source};
    }
  }
  return from_routes;
}

Settings completed(Settings settings) {
  resolve_formats(settings);
  for (const std::string& name : server_setting_names()) {
    settings.try_emplace(name, Setting::unknown());
  }
  return settings;
}

std::vector<std::string> expectable_settings() {
  std::vector<std::string> names = server_setting_names();
  names.insert(names.end(), {"gpu", "gpu_driver", "kv_skip_layers", "mamba_state_dtype", "model",
                             "model_path", "owned_by", "proxy", "sliding_window_kv_dtype"});
  return names;
}

void check_expectable(const std::map<std::string, std::string>& expected) {
  const std::vector<std::string> names = expectable_settings();
  for (const auto& [name, value] : expected) {
    if (std::count(names.begin(), names.end(), name) == 0) {
      throw UsageError(fmt::format("--expect names '{}', which is never observed; give one of: {}",
                                   name, join(names, ", ")));
    }
  }
}

void check_expected(const Settings& observed, const std::map<std::string, std::string>& expected) {
  for (const auto& [name, wanted] : expected) {
    const std::optional<std::string> value = value_of(observed, name);
    const bool holds = describes(observed, name, wanted);
    if ((!value && !holds) || observed.at(name).source.empty()) {
      throw RunError(
          fmt::format("--expect {}={} cannot be verified: nothing tells {}; give the boot log with "
                      "--server-log (llama.cpp needs -lv 4, and vLLM names the backends that it "
                      "chose only with "
                      "VLLM_LOGGING_LEVEL=DEBUG), or use --declare to record it unverified",
                      name, wanted, name));
    }
    if (!holds) {
      throw RunError(fmt::format(
          "--expect says that {} is {}, but {} says {}; correct the server's flags, or the "
          "expectation",
          name, wanted, observed.at(name).source, value.value_or("")));
    }
  }
}

}  // namespace quantgate
