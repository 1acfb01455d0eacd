#pragma once

#include <string>

#include "suites/common/check_results.hpp"

namespace quantgate {

// What marks a reply as wrong, in terms so simple that reports/assets/reproduce_endpoint.py can
// hold the same few lines. The two must agree.
struct ReplySign {
  std::string kind;  // repeats, contains, lacks, empty or no_reply; or none, which never shows
  std::string text;

  bool shows_in(const Reply& reply) const;
  std::string describe() const;
};

// The sign of this exchange's fault.
ReplySign sign_of(const Exchange& exchange);

}  // namespace quantgate
