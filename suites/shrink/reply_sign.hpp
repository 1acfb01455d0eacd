#pragma once

#include <string>

#include "suites/common/check_results.hpp"

namespace quantgate {

// What marks a reply as wrong, in terms so simple that reports/assets/reproduce_endpoint.py can
// hold the same few lines. The two must agree.
struct ReplySign {
  // repeats, contains, leaks, foreign, lacks, miscopies, misfits, nan, empty or no_reply; or none,
  // which never shows
  std::string kind = "none";
  std::string text;

  bool is_of_one_prompt() const { return kind == "lacks" || kind == "miscopies"; }
  // In any of its choices.
  bool shows_in(const Reply& reply) const;
  std::string describe() const;
};

// The sign of this exchange's fault.
ReplySign sign_of(const Exchange& exchange);

// The sign of any wrong answer to its question, where that has one right one.
ReplySign sign_of_a_wrong_answer(const Exchange& exchange);

}  // namespace quantgate
