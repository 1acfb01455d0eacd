#include "core/causes.hpp"

#include "core/text.hpp"

namespace quantgate {

std::string cause_spelling(std::string_view name) {
  return replace_all(name, "_", "-");
}

}  // namespace quantgate
