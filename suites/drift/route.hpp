#pragma once

#include <optional>
#include <string>

#include "suites/common/audit_client.hpp"
#include "suites/drift/passage.hpp"

namespace quantgate::drift {

// Why the server cannot be teacher-forced on an answer by this route. Empty if it can.
std::string obstacle_on(Route route, AuditClient& client);

// How many logprobs it lists there. With 0, `refusal` may say why.
struct LogprobOffer {
  int count = 0;
  std::string refusal;
};
LogprobOffer logprobs_on(Route route, AuditClient& client);

// The cheapest on which it can be a baseline, or else why there is none.
struct RouteChoice {
  std::optional<Route> route;
  std::string why_none;
};
RouteChoice choose_route(AuditClient& client);

}  // namespace quantgate::drift
