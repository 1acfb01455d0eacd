#pragma once

#include <functional>
#include <optional>

#include "core/record.hpp"
#include "suites/common/audit_client.hpp"

// Whether the server stayed up while a check ran.
namespace quantgate {

// In the key of each reading of the counters.
inline constexpr std::string_view watch_part = "/watch/";

// Runs `observe`, and stores the server's counters around it, or how the server died.
void observe_liveness(AuditClient& client, const std::function<void(AuditClient&)>& observe);

// None if it did.
std::optional<Judgement> judge_liveness(const CheckResults& results);

}  // namespace quantgate
