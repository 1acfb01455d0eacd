#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/json.hpp"

// Gateways such as LiteLLM take keys in a request's body. Those are known by their fields' names.
namespace quantgate {

// What a record holds in place of a secret that the user gave.
inline constexpr std::string_view hidden_mark = "[hidden]";

std::vector<std::string> credentials_in(const Json& body);
Json without_credentials(const Json& body);

}  // namespace quantgate
