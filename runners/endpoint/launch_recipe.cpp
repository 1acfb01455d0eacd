#include "runners/endpoint/launch_recipe.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace quantgate {

std::string model_of(const ServerAccount& server) {
  return value_of(server.settings, "model_path")
      .value_or(value_of(server.settings, "model").value_or(""));
}

void add_alias(const ServerAccount& server, const char* flag, std::vector<std::string>& words) {
  if (const auto name = value_of(server.settings, "model"); name && name != model_of(server)) {
    words.insert(words.end(), {flag, *name});
  }
}

void add_settings(const ServerAccount& server, const std::map<std::string, std::string>& by_flag,
                  std::vector<std::string>& words) {
  for (const auto& [flag, setting] : by_flag) {
    if (const std::optional<std::string> value = value_of(server.settings, setting)) {
      words.insert(words.end(), {flag, *value});
    }
  }
}

void add_argument(const std::string& name, const Json& value, bool has_negations,
                  std::vector<std::string>& words) {
  const std::string flag = replace_all(name, "_", "-");
  const auto text_of = [](const Json& one) { return one.is_text() ? one.text() : one.dump(); };
  if (value == Json(true) || (value == Json(false) && has_negations)) {
    words.push_back((value == Json(true) ? "--" : "--no-") + flag);
  } else if (value.is_array() && !value.items().empty()) {
    words.push_back("--" + flag);
    std::ranges::transform(value.items(), std::back_inserter(words), text_of);
  } else if (!value.is_null() && !value.is_array() && value != Json(false)) {
    words.insert(words.end(), {"--" + flag, text_of(value)});
  }
}

}  // namespace quantgate
