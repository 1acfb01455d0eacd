#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/reproduction.hpp"
#include "core/statistics.hpp"

namespace quantgate {

// What a fault needs. Without any one of these it did not show.
struct Trigger {
  std::vector<std::string> with;    // "tools"
  std::vector<std::string> others;  // "in batches of 3"
  Tally seen;
  Tally without;         // where one of them was lifted
  bool is_whole = true;  // else time ran out, and some may be needless

  // "token flood only with tools and streaming, 9 of 10 against 0 of 10"
  std::string title(const std::string& symptom) const;
};

// Decides in few trials whether a changed case still fails.
class Retrial {
 public:
  // Plays the case once more. Requests that go together may be several trials.
  using Round = std::function<Tally()>;

  explicit Retrial(ShrinkDeadline deadline) : deadline_(deadline) {}

  bool is_late() const { return std::chrono::steady_clock::now() >= deadline_; }

  // `is_telling`: a sound server never shows the sign, so that once is enough.
  void calibrate(Tally seen, bool is_telling);

  // It plays as often as it takes to miss a fault of that rate once in fifty. False once it is
  // late.
  bool fails(const Round& round);

  // Adds rounds until there are so many trials, or it is late. It has at least one.
  Tally measure(const Round& round, size_t trials, Tally so_far = {}) const;

  // Some case was not tried in full.
  bool was_hurried() const { return was_hurried_; }

 private:
  ShrinkDeadline deadline_;
  size_t trials_ = 1;
  size_t hits_needed_ = 1;
  bool was_hurried_ = false;
};

// The least number in (clean, failing] that fails, as far as `fails` tells.
int64_t bisect(int64_t clean, int64_t failing, const std::function<bool(int64_t)>& fails,
               const Retrial& retrial);

}  // namespace quantgate
