#pragma once

#include <optional>
#include <string>

#include "core/settings.hpp"

namespace quantgate::drift {

// What an FP8 E4M3 cache may cost beyond the noise, in nats a token, where no control says.
// Published figures for healthy 8-bit caches run from 0.001 to 0.04, and most are under 0.01.
inline constexpr double eight_bit_budget = 0.02;

// What a server's cache holds.
struct KvFormat {
  explicit KvFormat(const Settings& settings);

  std::optional<std::string> name;  // none if it is unknown

  // The layers that are not in that format, and a recurrent state of 8 bits. Empty for none.
  std::string other_layers;
  std::string narrow_state;

  // The rel-L2 of a round trip of normal values, in the coarsest layers. None for a format that the
  // reference lacks, and where K and V differ, since K's error costs far more than V's.
  std::optional<double> error;

  int bits = 0;  // of its coarsest part; 0 if that is unknown

  bool has_eight_bits() const { return bits >= 8; }  // or more
  bool is(const KvFormat& other) const;
  std::string shown() const;

  // `eight_bit_budget`, or more for a coarser 8-bit format.
  double budget() const;
};

// The first token of a request comes from prefill, which many kernels compute from K and V before
// those are stored. False unless the server's are known not to.
bool prefill_reads_cache(const Settings& settings);

}  // namespace quantgate::drift
