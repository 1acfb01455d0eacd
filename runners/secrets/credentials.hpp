#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/json.hpp"

// Gateways such as LiteLLM take keys in a request's body. Those are known by their fields' names.
namespace quantgate {

// What a record holds in place of a secret that the user gave.
inline constexpr std::string_view hidden_mark = "[hidden]";

// A pattern for the end of a secret's name, in a body or a log. Not every "token": were `eos_token`
// a secret, a reply that leaks it would be cleaned, and pass.
inline constexpr std::string_view credential_names =
    "(?:api|access|secret)[_-]?keys?|(?:api|auth|session|access|hf)[_-]?token|secret|password|"
    "authorization|credentials";

std::vector<std::string> credentials_in(const Json& body);
Json without_credentials(const Json& body);

}  // namespace quantgate
