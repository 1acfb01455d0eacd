#include <fmt/core.h>

#include "core/text.hpp"
#include "suites/audit_check.hpp"
#include "suites/common/liveness.hpp"

namespace quantgate {
namespace {

Judgement judge_preemptions(const CheckResults& results) {
  std::optional<double> total;
  std::vector<std::string> during;
  for (const auto& [key, watch] : results.observations().by_key) {
    const size_t end_of_id = key.find(watch_part);
    const std::optional<double> before = watch["before"]["preemptions"].if_number();
    const std::optional<double> after = watch["after"]["preemptions"].if_number();
    if (end_of_id != std::string::npos && before && after) {
      total = total.value_or(0) + std::max(*after - *before, 0.0);
      if (*after > *before) {
        during.push_back(key.substr(0, end_of_id));
      }
    }
  }
  if (!total) {
    return {Verdict::skipped, "the server does not count preemptions"};
  }
  return {Verdict::measured,
          during.empty() ? "no request was preempted"
                         : fmt::format("{:.0f} preemptions, during {}: the KV cache was full",
                                       *total, join(during, ", ")),
          {{"preemptions", *total}}};
}

}  // namespace

std::vector<AuditCheck> server_preemptions() {
  return {{.id = "server/preemptions",
           .description = "Requests that were preempted during the audit",
           .observe = [](AuditClient&) {},
           .judge = judge_preemptions}};
}

}  // namespace quantgate
