#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/record.hpp"
#include "suites/common/check_results.hpp"

// What replies really covered, as opposed to what was asked for. Summaries claim only this.
namespace quantgate {

// How far a reply got. A server may have a cap of its own, under the budget.
int64_t tokens_reached(const Exchange& exchange);
int64_t longest_reply(const std::vector<Exchange>& exchanges);

// "412", the fewest prompt tokens that the server counted; or "about 400", where it counted none.
std::string prompt_length(const std::vector<Exchange>& exchanges, int64_t sent);

// Counts the requests of one batch that the server held at once. HTTP 429 makes that fewer.
class LoadGauge {
 public:
  explicit LoadGauge(size_t asked) : asked_(asked) {}

  // Call it as each reply ends, and store the result as its exchange's "load".
  Json add(const Reply& reply);

 private:
  struct Stay {
    double from;
    double to;
  };

  size_t asked_;
  std::vector<Stay> stays_;  // in the order of their ends
};

struct Load {
  int64_t asked = 0;
  int64_t reached = 0;  // 0 in a record that did not count it
  bool was_limited = false;

  // The most, among a check's requests.
  explicit Load(const CheckResults& results);

  // "up to 4 in flight"
  std::string text() const;
};

// No pass where the server's 429s kept a check under the user's --concurrency.
void hold_to_concurrency(Judgement& judgement, const CheckResults& results);

// Makes a judgement inconclusive, unless it is worse, and adds why.
void withhold_pass(Judgement& judgement, const std::string& why);

}  // namespace quantgate
