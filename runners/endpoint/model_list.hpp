#pragma once

#include <optional>
#include <string>

#include "core/json.hpp"
#include "core/settings.hpp"
#include "runners/endpoint/connection.hpp"

namespace quantgate {

// Of one entry of /v1/models: `owned_by`, `model_path` and `context_tokens`, where it has them.
Settings listed_settings(const Json& model, const std::string& source);

// Those and `model`, which is `wanted`, or else the only one. Throws RunError.
Settings choose_model(Connection& connection, const std::optional<std::string>& wanted);

}  // namespace quantgate
