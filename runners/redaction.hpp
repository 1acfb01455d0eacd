#pragma once

#include <string>
#include <string_view>

#include "core/settings.hpp"

// Secrets that nobody told us of: known by their names, their shapes, or our own environment.
namespace quantgate {

inline constexpr std::string_view redacted_mark = "[redacted]";

bool names_a_credential(const std::string& name);

// For logs, commands and messages. Never for text that is judged.
std::string without_secrets(std::string text);
Settings without_secrets(Settings settings);

}  // namespace quantgate
