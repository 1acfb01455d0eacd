#pragma once

#include <string_view>

#include "core/errors.hpp"
#include "core/json.hpp"

namespace quantgate {

// An engine's page or file, which Python may have written. Null if it is malformed.
inline Json engine_json(std::string_view text) {
  try {
    return Json::parse(with_null_for_python_floats(text));
  } catch (const DataError&) {
    return {};
  }
}

}  // namespace quantgate
