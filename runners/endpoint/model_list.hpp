#pragma once

#include <optional>
#include <string>

#include "core/settings.hpp"
#include "runners/endpoint/connection.hpp"

namespace quantgate {

// From /v1/models: `model`, and `owned_by` and `context_tokens` where it has them. The model is
// `wanted`, or else the only one. Throws RunError.
Settings choose_model(Connection& connection, const std::optional<std::string>& wanted);

}  // namespace quantgate
