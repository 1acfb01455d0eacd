#include <toml++/toml.h>

#include <algorithm>
#include <sstream>

#include "core/errors.hpp"
#include "suites/packs/graders/formats.hpp"

namespace quantgate {

Json read_toml(const std::string& text) {
  // The library limits the nesting of values, but not of dotted keys.
  if (std::ranges::count(text, '.') > 2000) {
    throw DataError("the TOML is too deep or too large");
  }
  try {
    std::ostringstream json;
    json << toml::json_formatter(toml::parse(text));
    return Json::parse(json.str());
  } catch (const toml::parse_error& error) {
    throw DataError("not valid TOML: " + std::string(error.description()));
  }
}

}  // namespace quantgate
