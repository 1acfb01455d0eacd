#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "runners/endpoint/reply.hpp"

namespace quantgate {

// What a check spends on a healthy model that does not reason.
struct Cost {
  int64_t prompt_tokens = 0;
  int64_t output_tokens = 0;
  int64_t tokens_alongside = 0;  // of those, the ones that are written while a longer reply is
};

// The time that an audit will still take, at the rates seen so far.
class Forecast {
 public:
  void expect(const std::string& check, Cost cost) { left_[check] = cost; }
  void finish(const std::string& check) { left_.erase(check); }

  // `sharing` requests were in flight together.
  void add(const std::string& check, const Reply& reply, size_t sharing);

  // Work that is no request, such as scoring.
  void expect_seconds(double seconds) { other_seconds_ = seconds; }

  Cost left() const;
  std::optional<double> seconds_left() const;

 private:
  std::map<std::string, Cost> left_;
  Cost spent_;
  double prefill_seconds_ = 0;
  double decode_seconds_ = 0;
  double other_seconds_ = 0;
};

}  // namespace quantgate
