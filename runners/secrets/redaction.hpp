#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/settings.hpp"

// Secrets that nobody told us of: known by their names, their shapes, or our own environment.
namespace quantgate {

inline constexpr std::string_view redacted_mark = "[redacted]";

// Of a field in a request's body, whose value is also taken out of text that is judged.
bool names_a_credential(const std::string& name);

// Of a variable, a flag or a setting.
bool names_a_secret(const std::string& name);

// The values of such variables and flags in a command. For $NAME, that variable's.
std::vector<std::string> secrets_named_in(const std::string& command);

// From now on these are taken out wherever they stand, since programs echo them with no name.
void remember_secrets(const std::vector<std::string>& secrets);

// For logs, commands and messages. Never for text that is judged.
std::string without_secrets(std::string text);
Settings without_secrets(Settings settings);

}  // namespace quantgate
