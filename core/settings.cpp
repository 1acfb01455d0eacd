#include "core/settings.hpp"

#include <fmt/core.h>

#include <array>

#include "core/check.hpp"
#include "core/dtypes.hpp"
#include "core/errors.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

// The first of each stands for the rest.
constexpr std::array<std::string_view, 4> synonyms = {
    " on true yes enabled ",
    " off false no disabled none eager ",
    " llama.cpp llamacpp llama_cpp llama_server ",
    " tensorrt_llm trtllm ",
};

std::string canonical(std::string_view value) {
  if (const Dtype* dtype = find_dtype(value)) {
    return std::string(dtype->name);
  }
  std::string plain = replace_all(replace_all(lower_case(trim(value)), "torch.", ""), "-", "_");
  for (const std::string_view group : synonyms) {
    if (group.find(" " + plain + " ") != std::string_view::npos) {
      return std::string(group.substr(1, group.find(' ', 1) - 1));
    }
  }
  return plain;
}

}  // namespace

std::optional<std::string> value_of(const Settings& settings, const std::string& name) {
  const auto found = settings.find(name);
  return found != settings.end() && found->second.known() ? std::optional(found->second.value)
                                                          : std::nullopt;
}

bool agrees(std::string_view written, std::string_view observed) {
  const std::string wanted = canonical(written);
  const std::string actual = canonical(observed);
  // A mode or a method, such as PIECEWISE or mtp, is a way of being on.
  return wanted == "on" ? actual != "off" : matches(wanted, actual);
}

bool describes(const Settings& settings, const std::string& name, const std::string& written) {
  const std::optional<std::string> value = value_of(settings, name);
  return (value && agrees(written, *value)) || (name == "kv_dtype" && written == "auto" &&
                                                value_of(settings, "kv_dtype_asked") == "auto");
}

Settings with_declared(Settings observed, const std::map<std::string, std::string>& declared) {
  for (const auto& [name, value] : declared) {
    const std::optional<std::string> seen = value_of(observed, name);
    // These two leave open which one it is.
    if (!seen || *seen == "auto" ||
        (*seen == "on" && agrees("on", value) && !agrees(value, "on"))) {
      observed[name] = {value, ""};
    } else if (!describes(observed, name, value)) {
      throw RunError(fmt::format("--declare says that {} is {}, but it is {}; correct one of them",
                                 name, value, *seen));
    }
  }
  return observed;
}

}  // namespace quantgate
