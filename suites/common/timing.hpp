#pragma once

#include <string>
#include <vector>

#include "suites/common/audit_client.hpp"

namespace quantgate {

// A cold prompt of about `prompt_tokens`, and a reply that is kept going for `reply_tokens`.
Query timed_query(AuditClient& client, const std::string& name, int64_t prompt_tokens,
                  int64_t reply_tokens);

// Medians, as the client sees them. NaN where the replies do not tell.
struct Speeds {
  explicit Speeds(const std::vector<Exchange>& exchanges);

  double first_token_seconds;
  double prefill_rate;  // tokens a second
  double decode_rate;
};

// "86 tokens/s", or "unknown".
std::string rate_text(double rate);

}  // namespace quantgate
