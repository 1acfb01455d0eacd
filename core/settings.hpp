#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace quantgate {

// One fact about the thing under test.
struct Setting {
  std::string value;
  std::string source;           // where it was observed; empty when the user declared it
  bool varies_by_boot = false;  // so a resumed run may meet another value; not stored

  // It was looked for, and nothing told.
  static Setting unknown() { return {"unknown", "nowhere"}; }
  bool known() const { return source != unknown().source; }
};
using Settings = std::map<std::string, Setting>;

// None when it is missing or unknown.
std::optional<std::string> value_of(const Settings& settings, const std::string& name);

// Whether a value that the user wrote, which may be a glob, describes an observed one. Engines
// spell one thing in several ways: fp8 is fp8_e4m3, and on is True.
bool agrees(std::string_view written, std::string_view observed);

// Whether it agrees with a known setting. A `kv_dtype` of "auto" names the flag, and no type.
bool describes(const Settings& settings, const std::string& name, const std::string& written);

// Adds what the user declared. Throws RunError where that contradicts what was observed.
Settings with_declared(Settings observed, const std::map<std::string, std::string>& declared);

}  // namespace quantgate
