#include "core/verdict.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "core/errors.hpp"

namespace quantgate {
namespace {

constexpr std::array<std::string_view, 6> names = {"skipped",      "measured", "pass",
                                                   "inconclusive", "error",    "fail"};

}  // namespace

std::string_view name_of(Verdict verdict) {
  return names.at(static_cast<size_t>(verdict));
}

Verdict parse_verdict(std::string_view name) {
  const auto* found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) {
    throw DataError("unknown verdict \"" + std::string(name) + "\"");
  }
  return static_cast<Verdict>(found - names.begin());
}

int exit_code(Verdict verdict) {
  switch (verdict) {
    case Verdict::pass:
    case Verdict::measured:
      return 0;
    case Verdict::fail:
      return 1;
    case Verdict::inconclusive:
      return 3;
    case Verdict::error:
    case Verdict::skipped:  // nothing ran
      break;
  }
  return 4;
}

}  // namespace quantgate
