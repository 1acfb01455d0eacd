#include "core/causes.hpp"

#include "core/text.hpp"

namespace quantgate {

std::string cause_spelling(std::string_view name) {
  return replace_all(name, "_", "-");
}

std::vector<std::string> cause_names() {
  std::vector<std::string> names;
  names.reserve(all_causes.size());
  for (const Cause& cause : all_causes) {
    names.emplace_back(cause.name);
  }
  return names;
}

}  // namespace quantgate
