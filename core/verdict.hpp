#pragma once

#include <string_view>

namespace quantgate {

// In rising order of precedence: a run's verdict is the greatest of its checks'.
enum class Verdict { skipped, measured, pass, inconclusive, error, fail };

inline constexpr int usage_exit_code = 2;

std::string_view name_of(Verdict verdict);
Verdict parse_verdict(std::string_view name);
int exit_code(Verdict verdict);

}  // namespace quantgate
